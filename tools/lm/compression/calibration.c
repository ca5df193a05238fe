#include "tools/lm/compression/private.h"

#include "ir/support/file.h"
#include "ir/support/integers.h"

enum { WINDOW = 256, MOST_WINDOWS = 128 };

void calibration_report(const struct calibration *c, const char *stage, double fraction)
{
    if (c->options->progress)
        c->options->progress(c->options->user, stage, fraction);
}

struct anec_compiler *calibration_compiler(const struct calibration *c)
{
    struct anec_compiler *compiler = lm_compiler_create(c->model, true, c->err);
    if (compiler && lm_lift_size_limits(compiler) && lm_lift_form_rules(compiler) &&
        lm_define_number(compiler, "LENGTH", (double)c->window))
        return compiler;
    anec_destroy(compiler);
    return NULL;
}

/* Each graph takes the last one's place, so the disk holds one copy of the weights at most. */
struct anert_model *calibration_load(struct calibration *c, struct anec_compiler *compiler,
                                     const char *file)
{
    const char *path =
        ir_path_join(&c->arena, c->options->folder, LM_CALIBRATION_PREFIX "/graph.mil");
    struct anec_model *compiled =
        path || ir_fail_memory(c->err) ? lm_compile_graph(compiler, file, "run") : NULL;
    struct anert_model *graph = NULL;
    struct anert_error why;
    bool ok = compiled && anec_write(compiled, path);
    anec_unload(compiled);
    if (ok && anert_model_load(c->device, path, NULL, &graph, &why))
        lm_fail_because(c->err, &why);
    return graph;
}

bool calibration_read(const struct calibration *c, struct anert_model *graph, const char *output,
                      struct anert_slice slice, enum anert_dtype dtype, void *data,
                      size_t size_bytes)
{
    struct anert_buffer *buffer;
    struct anert_error why;
    bool ok = !anert_model_buffer(graph, ANERT_OUTPUT, output, &buffer, &why) &&
              !anert_buffer_read(buffer, &slice, dtype, data, size_bytes, &why);
    anert_buffer_release(buffer);
    return ok || lm_fail_because(c->err, &why);
}

bool calibration_write(const struct calibration *c, struct anert_model *graph, const char *input,
                       struct anert_slice slice, enum anert_dtype dtype, const void *data,
                       size_t size_bytes)
{
    struct anert_buffer *buffer;
    struct anert_error why;
    bool ok = !anert_model_buffer(graph, ANERT_INPUT, input, &buffer, &why) &&
              !anert_buffer_write(buffer, &slice, dtype, data, size_bytes, &why);
    anert_buffer_release(buffer);
    return ok || lm_fail_because(c->err, &why);
}

/* All of a short text, and of a long one some windows at even distances. */
static bool choose_windows(struct calibration *c, const struct token_list *text)
{
    int64_t count = (int64_t)text->count, windows = ir_div_up(count, c->window);
    int64_t taken = ir_min(windows, MOST_WINDOWS);
    for (int64_t i = 0; i < taken; i++) {
        int64_t start = i * windows / taken * c->window;
        if (!token_list_append(&c->text, text->items + start,
                               (size_t)ir_min(c->window, count - start)))
            return ir_fail_memory(c->err);
    }
    return true;
}

bool lm_calibrate(struct lm_compression *compression, const struct lm_calibration_options *options,
                  struct ir_error *err)
{
    if (!compression || !compression->needs_statistics)
        return true;
    struct calibration c = {.compression = compression,
                            .model = compression->model,
                            .options = options,
                            .window = ir_min(WINDOW, compression->model->context_limit),
                            .err = err};
    const struct anert_device_options device = {.backend = "cpu", .threads = options->threads};
    struct anert_error why;
    compression->statistics.count = 0;
    bool ok = (!anert_device_open(&device, &c.device, &why) || lm_fail_because(err, &why)) &&
              (compression->text.count ? choose_windows(&c, &compression->text)
                                       : calibration_sample_text(&c)) &&
              calibration_gather_statistics(&c);
    anert_device_close(c.device);
    free(c.text.items);
    ir_arena_fini(&c.arena);
    return ok || ir_fail_in(err, "calibrating %s", c.model->folder);
}
