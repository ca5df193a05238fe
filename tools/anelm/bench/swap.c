/* anelm bench swap: switching between adapters that are loaded, beside the time of a token.
 *
 * The first token after a switch is timed apart, so that work which a back end puts off until its
 * next run cannot hide. */
#include "ir/support/clock.h"
#include "ir/support/random.h"
#include "tools/anelm/bench/setup.h"
#include "tools/anelm/commands.h"
#include "tools/lm/lora/adapter_set.h"

#include <inttypes.h>
#include <stdio.h>

enum { USUAL_RANK = 8, SWAPS_PER_RUN = 200 };
enum timing { SWAP, FIRST_TOKEN, TOKEN, TIMING_COUNT };

struct trial {
    const struct lm_model *model;
    const struct bench_options *options;
    struct lora_adapter_set *adapters;
    struct lm_session *session;
    size_t adapter_count, turn;

    double load_ms, ms[TIMING_COUNT];
    int64_t swaps, compiles, copied_bytes;
};

static void randomize(float *values, int64_t count, struct ir_random *random)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(0.02 * (ir_random_uniform(random) - 0.5));
}

/* On every projection. */
static bool make_up_adapter(struct lora_adapter *out, const struct lm_model *model,
                            const char *name, int64_t rank, struct ir_error *err)
{
    struct ir_random random = ir_random_start(0, name);
    if (!lora_adapter_init(out, model, err))
        return false;
    for (int64_t layer = 0; layer < model->layers; layer++) {
        for (size_t p = 0; p < model->projections.count; p++) {
            struct lora_update *update = lora_adapter_add(out, layer, p, rank, err);
            if (!update)
                return false;
            randomize(update->a, rank * model->projections.items[p].inputs, &random);
            randomize(update->b, rank * model->projections.items[p].outputs, &random);
        }
    }
    return true;
}

static bool add_made_up_adapter(struct trial *t, const char *name, struct ir_error *err)
{
    struct lora_adapter adapter;
    bool ok =
        make_up_adapter(&adapter, t->model, name, lora_adapter_set_max_rank(t->adapters), err);
    double start = ir_seconds();
    ok = ok && lora_adapter_set_add(t->adapters, name, &adapter, err);
    t->load_ms += (ir_seconds() - start) * 1e3;
    t->adapter_count++;
    lora_adapter_fini(&adapter);
    return ok;
}

static bool open_trial(struct trial *t, struct ir_error *err)
{
    const struct bench_options *options = t->options;
    struct lora_adapter_set_options set = {.adapters = options->adapters.items,
                                           .adapter_count = options->adapters.count,
                                           .scale = 1,
                                           .max_rank = options->max_rank};
    if (!set.adapter_count && !set.max_rank)
        set.max_rank = USUAL_RANK;
    double start = ir_seconds();
    if (!(t->adapters = lora_adapter_set_create(t->model, &set, err)))
        return false;
    double reading_seconds = ir_seconds() - start;

    struct lm_session_options session = {0};
    lora_adapter_set_params(t->adapters, &session);
    if (!(t->session = bench_open_session(t->model, options, session, err)))
        return false;
    start = ir_seconds();
    if (!lora_adapter_set_attach(t->adapters, t->session, err))
        return false;
    t->load_ms = (reading_seconds + ir_seconds() - start) * 1e3;
    t->adapter_count = set.adapter_count;
    return set.adapter_count ||
           (add_made_up_adapter(t, "first", err) && add_made_up_adapter(t, "second", err));
}

/* A lone adapter takes turns with none. */
static bool swap(struct trial *t, struct ir_error *err)
{
    size_t turn = ++t->turn;
    size_t index = t->adapter_count > 1 ? 1 + turn % t->adapter_count : 1 - turn % 2;
    return lora_adapter_set_select(t->adapters, lora_adapter_set_name(t->adapters, index), err);
}

static bool time_token(struct trial *t, double *out_ms, struct ir_error *err)
{
    lm_session_rewind(t->session, 0);
    double start = ir_seconds();
    bool ok = lm_session_feed(t->session, &(int32_t){0}, 1, err) != NULL;
    *out_ms = (ir_seconds() - start) * 1e3;
    return ok;
}

static bool time_swaps(struct trial *t, double *out_ms, struct ir_error *err)
{
    uint64_t copied_bytes = lm_session_info(t->session).decode.copied_bytes;
    double start = ir_seconds();
    for (int i = 0; i < SWAPS_PER_RUN; i++) {
        if (!swap(t, err))
            return false;
    }
    *out_ms = (ir_seconds() - start) * 1e3 / SWAPS_PER_RUN;
    t->swaps += SWAPS_PER_RUN;
    t->copied_bytes += (int64_t)(lm_session_info(t->session).decode.copied_bytes - copied_bytes);
    return true;
}

static bool measure(struct trial *t, struct ir_error *err)
{
    int64_t runs = t->options->runs;
    double *ms = calloc((size_t)runs, TIMING_COUNT * sizeof *ms), warm_up_ms;
    bool ok = (ms || ir_fail_memory(err)) && time_token(t, &warm_up_ms, err);
    uint64_t compiles = lm_session_info(t->session).decode.compiles;
    /* The odd swap makes each run end on another adapter than the last. */
    for (int64_t run = 0; ok && run < runs; run++)
        ok = time_swaps(t, &ms[SWAP * runs + run], err) && swap(t, err) &&
             time_token(t, &ms[FIRST_TOKEN * runs + run], err) &&
             time_token(t, &ms[TOKEN * runs + run], err);
    for (int timing = 0; ok && timing < TIMING_COUNT; timing++)
        t->ms[timing] = bench_median(&ms[timing * runs], runs);
    t->compiles = (int64_t)(lm_session_info(t->session).decode.compiles - compiles);
    t->load_ms /= (double)t->adapter_count;
    free(ms);
    return ok;
}

static void print_table(const struct trial *t)
{
    printf("%s\non %s\n", t->model->folder, lm_session_info(t->session).decode.description);
    printf("load   %10.4f ms  for each of %zu%s adapters, with room for rank %" PRId64 "\n",
           t->load_ms, t->adapter_count, t->options->adapters.count ? "" : " made-up",
           lora_adapter_set_max_rank(t->adapters));
    printf("swap   %10.4f ms  %" PRId64 " swaps made %" PRId64 " compiles and copied %" PRId64
           " bytes\n",
           t->ms[SWAP], t->swaps, t->compiles, t->copied_bytes);
    printf("token  %10.4f ms  and %.4f ms for the first after a swap\n", t->ms[TOKEN],
           t->ms[FIRST_TOKEN]);
}

static json_t *describe(const struct trial *t)
{
    struct anert_device_info device = lm_session_info(t->session).decode;
    return json_pack("{so ss ss sI sI sf sf sf sf sI sI sI}", "model",
                     ir_json_from_label(t->model->folder), "backend", anert_device_label(&device),
                     "device", device.description, "adapters", (json_int_t)t->adapter_count,
                     "max_rank", (json_int_t)lora_adapter_set_max_rank(t->adapters), "load_ms",
                     t->load_ms, "swap_ms", t->ms[SWAP], "token_ms", t->ms[TOKEN], "first_token_ms",
                     t->ms[FIRST_TOKEN], "swaps", (json_int_t)t->swaps, "compiles",
                     (json_int_t)t->compiles, "copied_bytes", (json_int_t)t->copied_bytes);
}

static bool bench(const struct lm_model *model, const struct bench_options *options,
                  struct ir_error *err)
{
    struct trial t = {.model = model, .options = options};
    bool ok = open_trial(&t, err) && measure(&t, err);
    if (ok && options->json)
        ok = bench_print_json(describe(&t), err);
    else if (ok)
        print_table(&t);
    lora_adapter_set_destroy(t.adapters);
    lm_session_close(t.session);
    return ok;
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    return bench_main(command, argc, argv, bench);
}

static const struct cli_flag flags[] = {
    {"--adapter", "DIR", CLI_LIST, offsetof(struct bench_options, adapters),
     "One to switch to; by default two are made up."},
    {"--max-rank", "N", CLI_COUNT, offsetof(struct bench_options, max_rank),
     "The rank to leave room for, and of made-up adapters (default 8)."},
    {0},
};

static const struct cli_group groups[] = {
    {"Options", bench_flags}, {"Weights", bench_compress_flags}, {"Adapters", flags}, {0}};

const struct cli_command bench_swap_command = {
    .name = "anelm bench swap",
    .operands = "[MODEL]",
    .summary = "Times a switch of adapters.",
    .max_operands = 1,
    .groups = groups,
    .run = run,
};
