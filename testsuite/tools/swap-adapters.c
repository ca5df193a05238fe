/* Selects adapters in turn in one session, and prints a JSON line for each: the logits after every
 * token, the error if the selection failed, and what the device has done since it was opened. */
#include "ir/format/json.h"
#include "testsuite/support/check.h"
#include "testsuite/support/heap.h"
#include "tools/cli/cli.h"
#include "tools/lm/lora/adapter_set.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_TOKENS = 256, SETTLED = 20 };

struct options {
    struct lm_session_options session;
    struct lora_adapter_set_options adapter_set;
    struct cli_list adapters, tokens;
    int64_t often;
};

#define AT(field) offsetof(struct options, field)

static const struct cli_flag flags[] = {
    {"--backend", "B", CLI_STRING, AT(session.device.backend), "As for anelm."},
    {"--prefill-backend", "B", CLI_STRING, AT(session.prefill_backend), "As for anelm."},
    {"--route", "R", CLI_STRING, AT(session.device.route), "As for anelm."},
    {"--context", "N", CLI_COUNT, AT(session.context), "As for anelm."},
    {"--adapter", "DIR", CLI_LIST, AT(adapters), "As for anelm."},
    {"--adapter-scale", "X", CLI_REAL, AT(adapter_set.scale), "As for anelm."},
    {"--max-rank", "N", CLI_COUNT, AT(adapter_set.max_rank), "As for anelm."},
    {"--tokens", "ID,...", CLI_NAMES, AT(tokens), "What to feed after each selection."},
    {"--often", "N", CLI_COUNT, AT(often), "Ends with N more swaps, and prints the heap's growth."},
    {0},
};

static const struct cli_command command = {
    .name = "swap-adapters",
    .operands = "MODEL NAME...",
    .summary = "Print the logits under each adapter.",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .groups = (const struct cli_group[]){{"Options", flags}, {0}},
};

struct trial {
    struct lm_model model;
    struct lora_adapter_set *adapter_set;
    struct lm_session *session;
    int32_t tokens[MAX_TOKENS];
    int64_t token_count;
    json_t *logits;
    struct ir_error err;
};

static void keep_logits(void *user, int64_t index, const float *logits)
{
    (void)index;
    struct trial *t = user;
    json_t *row = json_array();
    for (int64_t id = 0; id < t->model.vocabulary; id++)
        json_array_append_new(row, json_real(logits[id]));
    json_array_append_new(t->logits, row);
}

static void print_line(const struct trial *t, json_t *line)
{
    struct anert_device_info device = lm_session_info(t->session).decode;
    json_object_set_new(line, "compiles", json_integer((json_int_t)device.compiles));
    json_object_set_new(line, "copied_bytes", json_integer((json_int_t)device.copied_bytes));
    json_dumpf(line, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(line);
}

/* The last token goes alone, so that both the prefill and the decode graph are used. */
static bool show(struct trial *t, const char *name)
{
    json_t *error = lora_adapter_set_select(t->adapter_set, name, &t->err)
                        ? json_null()
                        : ir_json_from_label(t->err.message);
    json_int_t position = lm_session_position(t->session);
    int64_t last = t->token_count - 1;
    t->logits = json_array();
    lm_session_rewind(t->session, 0);
    bool ok = lm_session_score(t->session, t->tokens, last, keep_logits, t, &t->err) &&
              lm_session_score(t->session, t->tokens + last, 1, keep_logits, t, &t->err);
    print_line(t, json_pack("{ss so sI so}", "selected", lora_adapter_set_selected(t->adapter_set),
                            "error", error, "position", position, "logits", t->logits));
    return ok;
}

/* Each name must give the same bits every time that its turn comes. */
static bool swap_often(struct trial *t, const char *const *names, size_t count, int64_t swaps)
{
    size_t row_bytes = (size_t)t->model.vocabulary * sizeof(float);
    char *first_rows = malloc(count * row_bytes);
    json_int_t settled_bytes = 0, done = 0;
    for (REQUIRE(first_rows); done < swaps; done++) {
        char *first = first_rows + (size_t)done % count * row_bytes;
        if (!lora_adapter_set_select(t->adapter_set, names[(size_t)done % count], &t->err))
            break;
        const float *logits = lm_session_feed(t->session, t->tokens, 1, &t->err);
        if (!logits)
            break;
        if ((size_t)done < count)
            memcpy(first, logits, row_bytes);
        REQUIRE(memcmp(first, logits, row_bytes) == 0);
        if (done <= SETTLED)
            settled_bytes = (json_int_t)HEAP_BYTES;
    }
    json_int_t growth_bytes = (json_int_t)HEAP_BYTES - settled_bytes;
    print_line(t, json_pack("{sI sI}", "swaps", done, "heap_growth", growth_bytes));
    free(first_rows);
    return done == swaps;
}

static bool run(struct trial *t, struct options *options, const struct cli_list *operands)
{
    options->adapter_set.adapters = options->adapters.items;
    options->adapter_set.adapter_count = options->adapters.count;
    if (!lm_model_open(&t->model, operands->items[0], &t->err))
        return false;
    t->adapter_set = lora_adapter_set_create(&t->model, &options->adapter_set, &t->err);
    if (!t->adapter_set)
        return false;
    lora_adapter_set_params(t->adapter_set, &options->session);
    t->session = lm_session_open(&t->model, &options->session, &t->err);
    bool ok = t->session && lora_adapter_set_attach(t->adapter_set, t->session, &t->err);
    for (size_t i = 1; ok && i < operands->count; i++)
        ok = show(t, operands->items[i]);
    return ok && (!options->often ||
                  swap_often(t, operands->items + 1, operands->count - 1, options->often));
}

int main(int argc, char **argv)
{
    struct options options = {.adapter_set.scale = 1};
    struct cli_arguments arguments;
    REQUIRE(cli_parse(&command, argc, argv, &options, &arguments));
    REQUIRE(options.tokens.count >= 2 && options.tokens.count <= MAX_TOKENS);
    struct trial t = {.token_count = (int64_t)options.tokens.count};
    for (size_t i = 0; i < options.tokens.count; i++)
        t.tokens[i] = (int32_t)strtol(options.tokens.items[i], NULL, 10);

    bool ok = run(&t, &options, &arguments.operands);
    lora_adapter_set_destroy(t.adapter_set);
    lm_session_close(t.session);
    lm_model_close(&t.model);
    ir_arena_fini(&arguments.arena);
    return ok ? CLI_SUCCESS : cli_error(command.name, "%s", t.err.message);
}
