#include "tools/lm/inference/ranges.h"

#include "tools/lm/model/status.h"

#include <math.h>
#include <string.h>

/* The largest values come with a text's first token, whichever that is, so many short texts show
 * more than one long one. */
enum { PROBE_TEXTS = 8 };

/* An eighth of the 32768 at which the engine's products overflow: room for texts not measured. */
#define SAFE_PEAK 4096.0

/* Scattered over the vocabulary, and denser among the low ids, which are the common tokens. */
static int32_t probe_token(const struct lm_model *model, int index)
{
    double fraction = fmod(index * 0.6180339887, 1);
    return (int32_t)(fraction * fraction * fraction * (double)model->vocabulary);
}

static bool run_text(const struct lm_model *model, struct anert_model *probe, int text,
                     struct anert_error *why)
{
    int32_t tokens[LM_PROBE_TOKENS], positions[LM_PROBE_TOKENS];
    for (int i = 0; i < LM_PROBE_TOKENS; i++) {
        tokens[i] = probe_token(model, i * PROBE_TEXTS + text);
        positions[i] = (int32_t)(i % model->context_limit);
    }
    return !anert_model_write(probe, "tokens", ANERT_I32, tokens, sizeof tokens, why) &&
           !anert_model_write(probe, "positions", ANERT_I32, positions, sizeof positions, why) &&
           !anert_model_run(probe, why);
}

static bool raise_peak(struct anert_model *probe, double *peak, struct ir_error *err)
{
    static const char prefix[] = "peak.";
    const struct anert_tensor *output;
    for (size_t i = 0; (output = anert_model_tensor(probe, ANERT_OUTPUT, i)); i++) {
        float peaks[LM_PROBE_TOKENS];
        struct anert_error why;
        if (strncmp(output->name, prefix, strlen(prefix)) != 0)
            continue;
        if (anert_model_read(probe, output->name, ANERT_F32, peaks, sizeof peaks, &why))
            return lm_fail_because(err, &why);
        for (int token = 0; token < LM_PROBE_TOKENS; token++) {
            if (!isfinite(peaks[token]))
                return ir_fail(err, "the activations at %s are not finite",
                               output->name + strlen(prefix));
            *peak = fmax(*peak, peaks[token]);
        }
    }
    return true;
}

bool lm_measure_peak(const struct lm_model *model, const char *path, int threads, double *out_peak,
                     struct ir_error *err)
{
    struct anert_device_options options = {.backend = "cpu", .threads = threads};
    struct anert_device *device = NULL;
    struct anert_model *probe = NULL;
    struct anert_error why;
    bool ok = (!anert_device_open(&options, &device, &why) &&
               !anert_model_load(device, path, NULL, &probe, &why)) ||
              lm_fail_because(err, &why);
    *out_peak = 0;
    for (int text = 0; ok && text < PROBE_TEXTS; text++)
        ok = run_text(model, probe, text, &why) ? raise_peak(probe, out_peak, err)
                                                : lm_fail_because(err, &why);
    anert_model_destroy(probe);
    anert_device_close(device);
    return ok;
}

double lm_stream_scale_for(double peak)
{
    double scale = 1;
    while (peak * scale > SAFE_PEAK)
        scale /= 2;
    return scale;
}
