/* A foreign program as a graph for the passes, and its blobs as a checkpoint. */
#include "compiler/frontend/mil/file.h"
#include "ir/diag/error.h"
#include "ir/limits.h"
#include "ir/mil/check.h"
#include "ir/support/encoding.h"
#include "ir/verify.h"

static const struct mil_function *choose_function(const struct mil_program *program,
                                                  const char *name, struct ir_diags *diags)
{
    const struct mil_function *chosen = mil_find_function(program, name ? name : "main");
    if (chosen || (!name && !program->functions->next))
        return chosen ? chosen : program->functions;
    struct ir_text names = {0};
    mil_for_each_function (function, program)
        ir_text_printf(&names, "%s'%s'", names.length ? ", " : "", function->name);
    ir_report(diags, IR_ERROR, (struct ir_loc){.source = program->loc.source},
              "there is no function '%s'; choose one of %s with --graph", name ? name : "main",
              ir_text_string(&names));
    ir_text_fini(&names);
    return NULL;
}

/* Adds a constant's values, if its file is present and the checkpoint has none of that name. */
static bool add_constant(struct foreign_file *file, struct ir_checkpoint *weights,
                         const struct mil_weight *weight, struct ir_error *err)
{
    const char *name = weight->op->attrs->weight.name;
    const struct ir_type *type = weight->op->type;
    struct mil_type declared = {MIL_TENSOR, ir_storage_of(type->dtype), type->rank,
                                .dims = type->dims};
    struct mil_blob_reader reader = foreign_blob_reader(file);
    const void *data;
    if (ir_checkpoint_find(weights, name))
        return true;
    if (!reader.read(reader.user, &weight->blob, &declared, &data, err))
        return ir_fail_in(err, "constant '%s'", name);
    struct ir_tensor tensor = ir_tensor_borrow(type, ir_storage_of(type->dtype), data);
    return !data || ir_checkpoint_add_tensor(weights, name, &tensor, err);
}

static bool add_constants(struct foreign_file *file, const struct mil_import *import,
                          struct ir_checkpoint *weights, struct ir_diags *diags)
{
    struct ir_error err;
    bool ok = true;
    for (size_t i = 0; ok && i < import->weight_count; i++) {
        ok = add_constant(file, weights, &import->weights[i], &err);
        if (!ok)
            ir_report(diags, IR_ERROR, import->weights[i].op->loc, "%s", err.message);
    }
    /* The checkpoint borrows from the mappings, so it takes them over. */
    for (; ok && file->mappings.count > 0; file->mappings.count -= ok) {
        ok = ir_vec_push(&weights->files, file->mappings.items[file->mappings.count - 1]);
        if (!ok)
            ir_report(diags, IR_ERROR, import->graph->loc, "out of memory");
    }
    return ok;
}

/* MIL may return one name twice, and a caller asks for it by that name either way. */
static void drop_repeated_outputs(struct ir_graph *graph)
{
    struct ir_map names = {0};
    ir_for_each_op (op, graph->outputs) {
        if (ir_map_get(&names, op->attrs->output.name))
            ir_op_erase(op);
        else if (!ir_map_put(&names, op->attrs->output.name, op))
            graph->arena.failed = true;
    }
    ir_map_fini(&names);
}

static struct ir_graph *import_function(struct foreign_file *file, const char *name,
                                        struct ir_checkpoint *weights, struct ir_diags *diags)
{
    const struct mil_function *function = choose_function(file->program, name, diags);
    struct mil_check_options validity = {MIL_CHECK_VALIDITY, &(struct ir_target){0},
                                         .diags = diags};
    struct mil_import_options options = {diags, foreign_blob_reader(file),
                                         .allow_absent_blobs = true};
    struct mil_import import;
    if (!function || !mil_check_function(function, &validity) ||
        !mil_import(function, &options, &import))
        return NULL;
    drop_repeated_outputs(import.graph);
    if (!function->on_host)
        foreign_place_ops(&import);
    if (add_constants(file, &import, weights, diags))
        return import.graph;
    ir_graph_destroy(import.graph);
    return NULL;
}

/* Gives the graph its own copy of the source, which every location in it refers to. */
static void adopt_source(struct ir_graph *graph, const struct foreign_input *input)
{
    const char *text = ir_arena_strndup(&graph->arena, input->text, input->size_bytes);
    const struct ir_source *source =
        text ? ir_source_create(&graph->arena, input->path, text, input->size_bytes) : NULL;
    graph->loc.source = source;
    ir_for_each_region (region, graph) {
        region->loc.source = region->loc.source ? source : NULL;
        ir_for_each_op (op, region)
            op->loc.source = source;
    }
}

static void warn_of_absent(const struct ir_graph *graph, const struct ir_checkpoint *weights,
                           struct ir_diags *diags)
{
    const struct ir_op *first = NULL;
    size_t count = 0;
    ir_for_each_op (op, graph->sources) {
        if (op->opcode == IR_WEIGHT && !ir_checkpoint_find(weights, op->attrs->weight.name) &&
            count++ == 0)
            first = op;
    }
    if (!first)
        return;
    ir_report(
        diags, IR_WARNING, first->loc,
        "the blob file of '%s' is absent, so it becomes a weight of that name, with no values",
        first->attrs->weight.name);
    if (count > 1)
        ir_report(diags, IR_NOTE, (struct ir_loc){0}, "the same goes for %zu more", count - 1);
    ir_report(diags, IR_NOTE, (struct ir_loc){0}, "give values with --weights, here or to anert");
}

struct ir_graph *foreign_load(const struct foreign_input *input, const char *function_name,
                              struct ir_checkpoint *weights, struct ir_diags *diags)
{
    struct foreign_file file;
    struct ir_graph *graph = NULL;
    size_t given = weights->tensors.count;
    int errors_before = diags->error_count;
    if (foreign_open(&file, input, diags)) {
        foreign_mark_host_functions(&file);
        graph = import_function(&file, function_name, weights, diags);
    }
    if (graph) {
        adopt_source(graph, input);
        if (weights->tensors.count > given && ir_path_kind(input->path) == IR_PATH_FILE)
            graph->weights_path = ir_path_absolute(&graph->arena, input->path);
        warn_of_absent(graph, weights, diags);
        if (graph->arena.failed)
            ir_report(diags, IR_ERROR, (struct ir_loc){0}, "out of memory");
        else
            ir_verify_placement(graph, diags);
    }
    foreign_close(&file);
    if (diags->error_count == errors_before)
        return graph;
    ir_graph_destroy(graph);
    return NULL;
}

bool foreign_add_weights(struct ir_checkpoint *weights, const char *path, const char *function_name,
                         struct ir_error *err)
{
    if (!ir_path_has_suffix(path, ".mil"))
        return ir_checkpoint_add_path(weights, path, err);
    struct ir_file text;
    if (!ir_file_check_size(path, IR_MAX_MIL_BYTES, err) || !ir_file_read_text(&text, path, err))
        return false;
    struct ir_diags diags = ir_diags_into_error(err);
    struct foreign_file file;
    struct ir_graph *graph = NULL;
    if (foreign_open(&file, &(struct foreign_input){path, text.bytes, text.size_bytes}, &diags)) {
        bool named = function_name && mil_find_function(file.program, function_name);
        graph = import_function(&file, named ? function_name : NULL, weights, &diags);
    }
    bool ok = graph != NULL;
    ir_graph_destroy(graph);
    foreign_close(&file);
    ir_file_close(&text);
    return ok;
}
