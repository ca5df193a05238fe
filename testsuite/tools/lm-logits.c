/* lm-logits FOLDER: drives an anelm session by a JSON script from stdin, and prints each row of
 * logits as a JSON list on a line.
 *
 *   {"backend": B, "prefill_backend": B, "route": R, "context": N, "params": {NAME: "VALUE"},
 *    "compress": [RULE, ...], "calibration": FILE,
 *    "steps": [{"feed": IDS}, {"score": IDS}, {"rewind": POSITION}, ...]}
 *
 * All but "steps" is optional. A feed prints one row, and a score one for each id. */
#include "testsuite/support/check.h"
#include "tools/lm/inference/session.h"
#include "tools/lm/tokenizer/tokenizer.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

static void print_row(void *user, int64_t index, const float *logits)
{
    (void)index;
    const struct lm_model *model = user;
    for (int64_t id = 0; id < model->vocabulary; id++)
        printf("%c%.9g", id ? ',' : '[', logits[id]);
    puts("]");
}

static void print_warning(void *user, const char *message)
{
    (void)user;
    fprintf(stderr, "warning: %s\n", message);
}

static bool take_step(struct lm_session *session, struct lm_model *model, const json_t *step,
                      struct ir_error *err)
{
    const json_t *fed = json_object_get(step, "feed");
    const json_t *list = fed ? fed : json_object_get(step, "score");
    if (!list) {
        lm_session_rewind(session, json_integer_value(json_object_get(step, "rewind")));
        return true;
    }
    struct token_list ids = {0};
    for (size_t i = 0; i < json_array_size(list); i++)
        REQUIRE(ir_vec_push(&ids, (int32_t)json_integer_value(json_array_get(list, i))));
    int64_t count = (int64_t)ids.count;
    const float *logits = fed ? lm_session_feed(session, ids.items, count, err) : NULL;
    if (logits)
        print_row(model, 0, logits);
    bool ok =
        fed ? logits != NULL : lm_session_score(session, ids.items, count, print_row, model, err);
    free(ids.items);
    return ok;
}

static bool open_compression(struct lm_compression *out, const struct lm_model *model,
                             const json_t *script, struct ir_error *err)
{
    const json_t *given = json_object_get(script, "compress");
    const char *rules[8];
    REQUIRE(json_array_size(given) <= IR_COUNT_OF(rules));
    for (size_t i = 0; i < json_array_size(given); i++)
        rules[i] = json_string_value(json_array_get(given, i));
    const struct lm_compression_options options = {
        rules, json_array_size(given),
        .calibration = json_string_value(json_object_get(script, "calibration"))};
    return lm_compression_init(out, model, &options, err);
}

static struct lm_session *open_session(const struct lm_model *model,
                                       struct lm_compression *compression, const json_t *script,
                                       struct ir_error *err)
{
    IR_VEC(struct lm_param) params = {0};
    const char *name;
    const json_t *value;
    json_object_foreach(json_object_get(script, "params"), name, value)
        REQUIRE(ir_vec_push(&params, (struct lm_param){name, json_string_value(value)}));
    struct lm_session_options options = {
        .device = {.backend = json_string_value(json_object_get(script, "backend")),
                   .route = json_string_value(json_object_get(script, "route")),
                   .warn = print_warning},
        .prefill_backend = json_string_value(json_object_get(script, "prefill_backend")),
        .context = json_integer_value(json_object_get(script, "context")),
        .params = params.items,
        .param_count = params.count,
        .compression = compression,
    };
    struct lm_session *session = lm_session_open(model, &options, err);
    free(params.items);
    return session;
}

int main(int argc, char **argv)
{
    json_t *script = json_loadf(stdin, 0, NULL);
    REQUIRE(argc == 2 && script);
    struct ir_error err;
    struct lm_model model;
    struct lm_compression compression = {0};
    struct lm_session *session =
        lm_model_open(&model, argv[1], &err) && open_compression(&compression, &model, script, &err)
            ? open_session(&model, &compression, script, &err)
            : NULL;
    const json_t *steps = json_object_get(script, "steps");
    bool ok = session != NULL;
    for (size_t i = 0; ok && i < json_array_size(steps); i++)
        ok = take_step(session, &model, json_array_get(steps, i), &err);
    if (!ok)
        fprintf(stderr, "error: %s\n", err.message);
    lm_session_close(session);
    lm_compression_fini(&compression);
    lm_model_close(&model);
    json_decref(script);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
