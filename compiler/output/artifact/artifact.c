/* Runs the stages. All that can be checked is checked before the first byte is written, and every
 * file is complete before the first takes its name. */
#include "compiler/output/artifact/internal.h"
#include "ir/limits.h"
#include "ir/mil/check.h"
#include "ir/mil/lower.h"
#include "ir/mil/text/print.h"
#include "passes/pass.h"

#include <stdlib.h>

struct lowering {
    struct artifact_unit *unit;
    struct ir_diags *diags;
};

static bool place_blob(void *user, struct ir_op *value, enum ir_storage storage,
                       struct mil_blob *blob)
{
    const struct lowering *lowering = user;
    if (artifact_note_need(lowering->unit, value, storage, blob))
        return true;
    ir_report(lowering->diags, IR_ERROR, value->loc, "out of memory");
    return false;
}

static bool prepare_unit(struct artifact *a, struct artifact_unit *unit)
{
    const struct output_options *options = a->options;
    struct lowering lowering = {unit, options->diags};
    struct mil_lower_options lower = {options->target, options->diags, place_blob, &lowering};
    struct mil_check_options check = {
        .purpose = MIL_CHECK_OUTPUT, .target = options->target, .diags = options->diags};
    unit->mil = mil_lower(unit->graph, &lower);
    return unit->mil && artifact_share_functions(a, unit) && artifact_lay_out(a, unit) &&
           mil_check(unit->mil, &check);
}

/* One text holds the functions of all a model's sizes, so their names must tell the sizes apart. */
static bool join_sizes(struct artifact *a, struct artifact_unit *first)
{
    struct mil_function **end = NULL;
    for (size_t i = 0; i < first->size_count; i++) {
        if (end)
            *end = first[i].mil->functions;
        mil_for_each_function (function, first[i].mil) {
            function->name = ir_arena_printf(&a->arena, "%s_size%zu", function->name, i);
            end = &function->next;
        }
    }
    return !a->arena.failed || ir_fail_memory(&a->err);
}

static bool prepare(struct artifact *a, const struct output_model *models, size_t count,
                    bool with_weights)
{
    a->units = ir_arena_array(&a->arena, count, sizeof *a->units);
    if (!a->units)
        return ir_fail_memory(&a->err);
    a->unit_count = count;
    for (size_t i = 0, first = 0; i < count; i++) {
        struct artifact_unit *unit = &a->units[i];
        unit->graph = models[i].graph;
        unit->size = models[i].size;
        unit->mil_path =
            models[i].path && strcmp(models[i].path, "-") != 0 ? models[i].path : "model.mil";
        if (!unit->size || !a->units[first].size ||
            strcmp(unit->mil_path, a->units[first].mil_path) != 0)
            first = i;
        a->units[first].size_count++;
        if (!prepare_unit(a, unit))
            return false;
    }
    for (size_t i = 0; i < count; i += a->units[i].size_count) {
        if (a->units[i].size_count > 1 && !join_sizes(a, &a->units[i]))
            return false;
    }
    return !with_weights || output_check_weights(models, count, a->options);
}

/* Reports the failure, if a stage has not, and frees everything. */
static bool finish(struct artifact *a, bool ok)
{
    if (!ok && a->err.message[0])
        ir_report(a->options->diags, IR_ERROR, a->err_loc, "%s", a->err.message);
    for (size_t i = 0; i < a->unit_count; i++) {
        struct artifact_unit *unit = &a->units[i];
        ir_writer_discard(&unit->mil_writer);
        ir_writer_discard(&unit->manifest_writer);
        ir_deriver_destroy(unit->deriver);
        if (unit->mil)
            mil_program_destroy(unit->mil);
        free(unit->programs.items);
        free(unit->needs.items);
        free(unit->uses.items);
        free((void *)unit->loaded);
    }
    for (size_t i = 0; i < a->files.count; i++) {
        ir_writer_discard(&a->files.items[i]->writer);
        ir_map_fini(&a->files.items[i]->slots_by_key);
        free((void *)a->files.items[i]->slots.items);
    }
    free((void *)a->files.items);
    output_losses_fini(&a->losses);
    ir_arena_fini(&a->arena);
    return ok;
}

/* Appends the MIL, and the manifest if that is wanted. */
static bool print_unit(struct artifact *a, struct artifact_unit *unit, struct ir_text *mil,
                       struct ir_text *manifest)
{
    size_t start = mil->length;
    mil_print(mil, unit->mil);
    if (mil->failed)
        return ir_fail_memory(&a->err);
    return !manifest ||
           artifact_describe(a, unit, ir_digest_of(mil->bytes + start, mil->length - start),
                             manifest);
}

bool artifact_print(const struct output_model *sizes, size_t count,
                    const struct output_options *options, struct ir_text *mil,
                    struct ir_text *manifest)
{
    struct artifact a = {.options = options, .with_ir = true};
    struct ir_text unwanted = {0};
    bool ok = prepare(&a, sizes, count, mil || manifest);
    if (mil || manifest) {
        for (size_t i = 0; ok && i < a.files.count; i++)
            ok = artifact_write_blob(&a, a.files.items[i]);
        ok = ok && print_unit(&a, a.units, mil ? mil : &unwanted, manifest);
    }
    ir_text_fini(&unwanted);
    return finish(&a, ok);
}

static bool open_unit(struct artifact *a, struct artifact_unit *unit)
{
    const char *folder = ir_path_folder(&a->arena, unit->mil_path);
    const char *manifest_path = ir_manifest_path(&a->arena, unit->mil_path);
    if (!folder || !manifest_path)
        return ir_fail_memory(&a->err);
    if (strcmp(folder, a->folder) != 0)
        return ir_fail(&a->err, "%s: models that share their weights must all lie in %s",
                       unit->mil_path, a->folder);
    return ir_writer_open(&unit->mil_writer, unit->mil_path, &a->err) &&
           artifact_check_replaceable(manifest_path, &a->err) &&
           ir_writer_open(&unit->manifest_writer, manifest_path, &a->err);
}

static bool write_file(struct artifact *a, struct artifact_file *file)
{
    const char *path = ir_path_join(&a->arena, a->folder, artifact_file_path(file));
    if (!path)
        return ir_fail_memory(&a->err);
    if (!ir_writer_open(&file->writer, path, &a->err) || !artifact_write_blob(a, file))
        return false;
    path = ir_path_join(&a->arena, a->folder, artifact_file_path(file));
    return path ? ir_writer_set_path(&file->writer, path, &a->err) : ir_fail_memory(&a->err);
}

struct mil_sink {
    struct ir_spool spool;
    struct ir_digester *digester;
    struct ir_error *err;
    bool ok;
};

static void drain_mil(void *user, struct ir_text *text)
{
    struct mil_sink *sink = user;
    sink->ok = sink->ok && (!text->failed || ir_fail_memory(sink->err)) &&
               ir_spool_write(&sink->spool, text->bytes, text->length, sink->err);
    if (sink->ok)
        ir_digester_add(sink->digester, text->bytes, text->length);
    text->length = 0;
}

/* What the runtime would refuse to read is not written. */
static bool check_size(const struct ir_writer *writer, int max_bytes, struct ir_error *err)
{
    return writer->size_bytes <= (uint64_t)max_bytes ||
           ir_fail(err, "%s: this would be larger than the limit of %d MiB", writer->path,
                   max_bytes >> 20);
}

static bool write_unit(struct artifact *a, struct artifact_unit *unit)
{
    struct mil_sink sink = {{.writer = &unit->mil_writer}, ir_digester_create(), &a->err, true};
    if (!sink.digester)
        return ir_fail_memory(&a->err);
    unit->mil_writer.is_remade = true;
    struct ir_text text = {0};
    mil_print_in_pieces(&text, unit->mil, drain_mil, &sink);
    drain_mil(&sink, &text);
    bool ok = sink.ok && artifact_describe(a, unit, ir_digester_result(sink.digester), &text) &&
              ir_writer_write(&unit->manifest_writer, text.bytes, text.length, &a->err);
    ok = ir_spool_flush(&sink.spool, ok ? &a->err : NULL) && ok;
    ir_digester_destroy(sink.digester);
    ir_text_fini(&text);
    return ok && check_size(&unit->mil_writer, IR_MAX_MIL_BYTES, &a->err) &&
           check_size(&unit->manifest_writer, IR_MAX_JSON_BYTES, &a->err);
}

static bool write_all(struct artifact *a)
{
    bool ok = true;
    for (size_t i = 0; ok && i < a->unit_count; i += a->units[i].size_count)
        ok = open_unit(a, &a->units[i]);
    for (size_t i = 0; ok && i < a->files.count; i++)
        ok = write_file(a, a->files.items[i]);
    for (size_t i = 0; ok && i < a->unit_count; i += a->units[i].size_count)
        ok = write_unit(a, &a->units[i]);
    return ok && artifact_publish(a);
}

/* A pipe or a device, such as /dev/null, has no folder for the other files, and gets the MIL. */
static bool write_to_stream(const struct output_model *sizes, size_t count,
                            const struct output_options *options)
{
    struct artifact a = {.options = options};
    struct ir_text mil = {0};
    struct output_model *unnamed = ir_arena_copy(&a.arena, sizes, count * sizeof *sizes);
    for (size_t i = 0; unnamed && i < count; i++)
        unnamed[i].path = NULL;
    bool ok = (unnamed || ir_fail_memory(&a.err)) &&
              artifact_print(unnamed, count, options, &mil, NULL) &&
              ir_file_write(sizes->path, mil.bytes, mil.length, &a.err);
    ir_text_fini(&mil);
    return finish(&a, ok);
}

static bool write_models(const struct output_model *models, size_t count,
                         const struct output_options *options)
{
    if (strcmp(models->path, models[count - 1].path) == 0 &&
        ir_path_kind(models->path) == IR_PATH_SPECIAL)
        return write_to_stream(models, count, options);

    struct artifact a = {.options = options};
    struct ir_arena paths = {0};
    int made = 0;
    bool ok = prepare(&a, models, count, true);
    a.folder = ir_path_folder(&paths, models->path);
    const char *deepest =
        a.files.count ? ir_path_join(&paths, a.folder, ARTIFACT_BLOB_FOLDER) : a.folder;
    ok = ok && (deepest || ir_fail_memory(&a.err)) && ir_make_folders(deepest, &made, &a.err) &&
         write_all(&a);
    if (!finish(&a, ok) && made)
        ir_remove_folders(deepest, made);
    ir_arena_fini(&paths);
    return ok;
}

/* These leave no dead op or empty program, and a port on every value that crosses a program's edge,
 * static operands aside. Ports are named i000.. and o000.. in the order of their ops. */
static const struct pass *const last_passes[] = {&pass_dce, &pass_assign_ports};

const struct output_form output_artifact = {
    .suffix = ".mil",
    .route = IR_ROUTE_PRIVATE,
    .pipeline = &pass_standard_pipeline,
    .finish = &(const struct pass_list){last_passes, IR_COUNT_OF(last_passes)},
    .write = write_models,
};
