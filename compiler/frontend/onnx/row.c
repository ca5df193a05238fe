/* ONNX as a front end: the file is imported, its patterns recognised, and its ops placed. */
#include "compiler/frontend/onnx/importer.h"
#include "compiler/frontend/onnx/onnx.h"
#include "compiler/frontend/place/place.h"
#include "passes/recognize.h"

/* Every exporter writes the IR's version first, which is field 1 and a small number. No text starts
 * with that byte, a backspace. */
static bool recognise(const struct frontend_input *input)
{
    return input->bytes && input->size_bytes > 2 && input->bytes[0] == 1 << 3 &&
           (unsigned char)input->bytes[1] < 32;
}

static struct ir_graph *load(const struct frontend_input *input,
                             const struct frontend_options *options, struct ir_checkpoint *weights)
{
    struct onnx_file file;
    struct ir_error err;
    struct ir_graph *graph = NULL;
    if (onnx_open(&file, input, weights, &err))
        graph = onnx_import(&file, options);
    else
        ir_report(options->diags, IR_ERROR,
                  (struct ir_loc){.source = &(struct ir_source){.path = input->path}}, "%s",
                  err.message);
    onnx_close(&file);
    if (graph)
        place_reveal_constants(graph, weights, options->diags);
    ir_checkpoint_page_out(weights);
    if (graph && input->is_file)
        graph->weights_path = ir_path_absolute(&graph->arena, input->path);
    if (graph && pass_recognize_imported(graph, options->target, options->diags) &&
        place_graph(graph, options->target, options->diags))
        return graph;
    ir_graph_destroy(graph);
    return NULL;
}

static bool add_weights(struct ir_checkpoint *weights, const char *path, const char *graph,
                        struct ir_error *err)
{
    (void)graph;
    if (!ir_file_check_plain(path, err) || !ir_file_check_size(path, ONNX_MAX_BYTES, err))
        return false;
    struct onnx_file file;
    bool ok =
        onnx_open(&file, &(struct frontend_input){.path = path, .is_file = true}, weights, err) &&
        onnx_add_all_weights(&file, err);
    onnx_close(&file);
    return ok || (ir_has_prefix(err->message, path) ? false : ir_fail_in(err, "%s", path));
}

const struct frontend frontend_onnx = {
    .suffix = ".onnx",
    .max_bytes = ONNX_MAX_BYTES,
    .is_for_coreml = true,
    .brings_weights = true,
    .recognise = recognise,
    .load = load,
    .add_weights = add_weights,
};
