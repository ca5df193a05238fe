/* A foreign program as a graph for the passes, and its blobs as a checkpoint. */
#include "compiler/frontend/mil/file.h"
#include "compiler/frontend/place/place.h"
#include "ir/diag/error.h"
#include "ir/limits.h"
#include "ir/mil/check.h"
#include "ir/support/encoding.h"
#include "passes/recognize.h"

/* Adds a constant's values, if its file is present and the checkpoint has none of that name. */
static bool add_constant(struct foreign_file *file, struct ir_checkpoint *weights, const char *name,
                         const struct ir_type *type, enum ir_storage storage,
                         const struct mil_value *value, struct ir_error *err)
{
    struct mil_blob_reader reader = foreign_blob_reader(file);
    const void *data;
    if (ir_checkpoint_find(weights, name))
        return true;
    if (!reader.read(reader.user, &value->blob, value->type, &data, err))
        return ir_fail_in(err, "constant '%s'", name);
    struct ir_tensor tensor = ir_tensor_borrow(type, storage, data);
    return !data || ir_checkpoint_add_tensor(weights, name, &tensor, err);
}

/* The checkpoint borrows from the mappings, so it takes them over, also after a failure. */
static bool hand_over_mappings(struct foreign_file *file, struct ir_checkpoint *weights)
{
    for (; file->mappings.count > 0; file->mappings.count--) {
        if (!ir_vec_push(&weights->files, file->mappings.items[file->mappings.count - 1]))
            return false;
    }
    return true;
}

static bool add_constants(struct foreign_file *file, const struct mil_import *import,
                          struct ir_checkpoint *weights, struct ir_diags *diags)
{
    struct ir_error err;
    bool ok = true;
    for (size_t i = 0; ok && i < import->weight_count; i++) {
        const struct ir_op *op = import->weights[i].op;
        ok = add_constant(file, weights, op->attrs->weight.name, op->type,
                          import->weights[i].storage, import->weights[i].value, &err);
        if (!ok)
            ir_report(diags, IR_ERROR, op->loc, "%s", err.message);
    }
    import->graph->arena.failed |= !hand_over_mappings(file, weights);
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

static struct ir_graph *import_function(struct foreign_file *file,
                                        const struct frontend_options *options,
                                        struct ir_checkpoint *weights)
{
    struct ir_diags *diags = options->diags;
    struct mil_function *function = foreign_choose_function(file, options->graph, diags);
    struct mil_check_options validity = {MIL_CHECK_VALIDITY, &(struct ir_target){0},
                                         .diags = diags};
    struct mil_import_options reading = {diags, foreign_blob_reader(file),
                                         .allow_absent_blobs = true, .gathers_by_slices = true};
    struct mil_import import;
    if (!function || !mil_check_function(function, &validity) ||
        !foreign_fix_inputs(file, function, options))
        return NULL;
    if (options->as_given && !options->as_given->known)
        mil_find_departures(function, options->target, options->as_given);
    if (!mil_import(function, &reading, &import))
        return NULL;
    foreign_remark_on_signature(file, function, import.graph, diags);
    drop_repeated_outputs(import.graph);
    import.body->loose = !function->on_host;
    if (add_constants(file, &import, weights, diags))
        return import.graph;
    ir_graph_destroy(import.graph);
    return NULL;
}

/* `copies` maps a path to the graph's own source of that path. */
static void adopt_source(struct ir_graph *graph, struct ir_map *copies, struct ir_loc *loc)
{
    const struct ir_source *source = loc->source;
    struct ir_source *copy = source ? ir_map_get(copies, source->path) : NULL;
    if (source && !copy) {
        const char *text =
            source->text ? ir_arena_strndup(&graph->arena, source->text, source->size_bytes) : NULL;
        copy = ir_source_create(&graph->arena, source->path, text, text ? source->size_bytes : 0);
        graph->arena.failed |= !copy || !ir_map_put(copies, source->path, copy);
    }
    loc->source = copy;
}

/* Gives the graph its own copies of all that it has borrowed from the file. */
static void adopt(struct ir_graph *graph, const struct foreign_file *file)
{
    struct ir_map copies = {0};
    adopt_source(graph, &copies, &graph->loc);
    ir_for_each_region (region, graph) {
        adopt_source(graph, &copies, &region->loc);
        ir_for_each_op (op, region)
            adopt_source(graph, &copies, &op->loc);
    }
    ir_map_fini(&copies);
    const struct mil_description *description = &file->package.description;
    if (description->size_bytes > 0) {
        graph->description =
            ir_arena_copy(&graph->arena, description->bytes, description->size_bytes);
        graph->description_bytes = description->size_bytes;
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

struct ir_graph *foreign_load(const struct foreign_input *input, struct ir_checkpoint *weights)
{
    struct ir_diags *diags = input->options->diags;
    struct foreign_file file;
    struct ir_graph *graph = NULL;
    size_t given = weights->tensors.count;
    int errors_before = diags->error_count;
    if (foreign_open(&file, input, diags)) {
        foreign_mark_host_functions(&file);
        graph = import_function(&file, input->options, weights);
    }
    if (graph) {
        adopt(graph, &file);
        if (weights->tensors.count > given &&
            ir_path_kind(input->path) == (input->text ? IR_PATH_FILE : IR_PATH_FOLDER))
            graph->weights_path = ir_path_absolute(&graph->arena, input->path);
        warn_of_absent(graph, weights, diags);
        place_reveal_constants(graph, weights, diags);
        if (graph->arena.failed)
            ir_report(diags, IR_ERROR, (struct ir_loc){0}, "out of memory");
        else if (pass_recognize_imported(graph, input->options->target, diags))
            place_graph(graph, input->options->target, diags);
    }
    foreign_close(&file);
    if (diags->error_count == errors_before)
        return graph;
    ir_graph_destroy(graph);
    return NULL;
}

static bool add_variable(struct foreign_file *file, struct ir_checkpoint *weights,
                         const struct mil_statement *statement, const struct mil_var *var,
                         struct ir_error *err)
{
    struct ir_type type;
    if (!mil_is_weight(var, &type))
        return true;
    const char *name = mil_weight_name(&file->arena, statement, var);
    return name ? add_constant(file, weights, name, &type, var->type->scalar, var->value, err)
                : ir_fail_memory(err);
}

static bool add_argument(struct foreign_file *file, struct ir_checkpoint *weights,
                         const struct mil_statement *statement, const struct mil_arg *arg,
                         struct ir_error *err)
{
    const struct mil_value *value = arg->var->value;
    struct mil_codes codes;
    if (value && value->kind == MIL_BLOB && mil_type_equal(value->type, arg->var->type) &&
        mil_find_codes(&file->arena, statement, arg->name, &codes))
        return add_constant(file, weights, codes.name, &codes.type, codes.storage, value, err);
    return add_variable(file, weights, statement, arg->var, err);
}

/* This needs no shapes, as an import would. */
static bool add_blocks(struct foreign_file *file, struct ir_checkpoint *weights,
                       const struct mil_block *block, struct ir_error *err)
{
    bool ok = true;
    for (; block; block = block->next) {
        mil_for_each_statement (statement, block) {
            if (statement->result_count > 0)
                ok = ok && add_variable(file, weights, statement, statement->results, err);
            for (uint32_t i = 0; ok && i < statement->arg_count + statement->attr_count; i++)
                ok = add_argument(file, weights, statement, &statement->args[i], err);
            ok = ok && add_blocks(file, weights, statement->blocks, err);
        }
    }
    return ok;
}

bool foreign_add_weights(struct ir_checkpoint *weights, const char *path, const char *function_name,
                         struct ir_error *err)
{
    struct foreign_input input = {.path = path};
    struct ir_file text = {0};
    if (ir_path_kind(path) != IR_PATH_FOLDER) {
        if (!ir_file_check_size(path, IR_MAX_MIL_BYTES, err) ||
            !ir_file_read_text(&text, path, err))
            return false;
        input.text = text.bytes ? text.bytes : "";
        input.size_bytes = text.size_bytes;
    }
    struct ir_diags diags = ir_diags_into_error(err);
    struct foreign_file file;
    bool ok = foreign_open(&file, &input, &diags);
    if (ok) {
        bool named = function_name && mil_find_function(file.program, function_name);
        const struct mil_function *function =
            foreign_choose_function(&file, named ? function_name : NULL, &diags);
        ok = function && add_blocks(&file, weights, &function->body, err);
        ok = (hand_over_mappings(&file, weights) || ir_fail_memory(err)) && ok;
    }
    foreign_close(&file);
    ir_file_close(&text);
    return ok;
}
