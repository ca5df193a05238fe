/* What the commands of `anelm bench` share: their flags, their model, and their timing. */
#ifndef TOOLS_ANELM_BENCH_SETUP_H
#define TOOLS_ANELM_BENCH_SETUP_H

#include "ir/format/json.h"
#include "runtime/anert_ane.h"
#include "tools/cli/backends.h"
#include "tools/cli/cli.h"
#include "tools/lm/inference/session.h"

struct bench_options {
    int backend, prefill_backend, route; /* `prefill_backend` is -1 unless it is given. */
    int64_t threads, runs, prompt_tokens, tokens, depth, batch;
    int weights_mode;
    struct cli_list adapters;
    int64_t max_rank;
    struct cli_list compress;
    const char *calibration;
    bool json;
    struct lm_compression *compression; /* What `compress` and `calibration` ask for. */
};

extern const struct cli_flag bench_flags[], bench_compress_flags[];

struct anert_device_options bench_device_options(const struct bench_options *options);

/* Adds the device and the compression to `settings`. NULL on failure. */
struct lm_session *bench_open_session(const struct lm_model *model,
                                      const struct bench_options *options,
                                      struct lm_session_options settings, struct ir_error *err);

typedef bool bench_body(const struct lm_model *model, const struct bench_options *options,
                        struct ir_error *err);

/* Reads the command line, opens its model, and runs `body`. With no operand the model is GPT-2's
 * shape, with made-up weights. Returns the exit code. */
int bench_main(const struct cli_command *command, int argc, char **argv, bench_body *body);

/* The same for a body that makes its own weights, so that the operand may be just a config. */
int bench_main_on_config(const struct cli_command *command, int argc, char **argv,
                         bench_body *body);

/* Sorts the values. */
double bench_median(double *values, int64_t count);

/* Takes over `report`. */
bool bench_print_json(json_t *report, struct ir_error *err);

#endif
