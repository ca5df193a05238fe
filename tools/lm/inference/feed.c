/* Running tokens: a step for each chunk, its keys and values into the cache, and then a head. */
#include "tools/lm/inference/state.h"
#include "tools/lm/model/status.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { STREAM_TOKEN_AXIS = 3 };

/* Tokens that go through the layers together. */
struct chunk {
    struct anert_model *step;
    int64_t count, padded_count;
};

/* Copies between the scratch memory and some tokens of an input, or of an output. */
static bool transfer(struct lm_session *s, struct anert_model *model, enum anert_side side,
                     const char *name, struct anert_slice slice, enum anert_dtype dtype,
                     size_t size_bytes, struct ir_error *err)
{
    struct anert_buffer *buffer;
    struct anert_error why;
    enum anert_status status = anert_model_buffer(model, side, name, &buffer, &why);
    if (status == ANERT_OK)
        status = side == ANERT_INPUT
                     ? anert_buffer_write(buffer, &slice, dtype, s->scratch, size_bytes, &why)
                     : anert_buffer_read(buffer, &slice, dtype, s->scratch, size_bytes, &why);
    anert_buffer_release(buffer);
    return status == ANERT_OK || lm_fail_because(err, &why);
}

/* The padding follows the tokens, so none of them attends to it. */
static bool run_step(struct lm_session *s, const struct chunk *chunk, struct ir_error *err)
{
    int32_t *ids = s->scratch;
    size_t size_bytes = (size_t)chunk->padded_count * sizeof *ids;
    struct anert_error why;
    for (int64_t i = 0; i < chunk->padded_count; i++)
        ids[i] = (int32_t)(s->position + (i < chunk->count ? i : 0));
    if (anert_model_write(chunk->step, "positions", ANERT_I32, ids, size_bytes, &why))
        return lm_fail_because(err, &why);
    for (int64_t i = 0; i < chunk->padded_count; i++)
        ids[i] = s->tokens[ids[i]];
    return (!anert_model_write(chunk->step, "tokens", ANERT_I32, ids, size_bytes, &why) &&
            !anert_model_run(chunk->step, &why)) ||
           lm_fail_because(err, &why);
}

/* Only the new tokens' rows move, into each device's cache. */
static bool extend_cache(struct lm_session *s, const struct chunk *chunk, const char *kind,
                         int64_t layer, struct ir_error *err)
{
    char output[48];
    snprintf(output, sizeof output, "new_%s.%" PRId64, kind, layer);
    size_t size_bytes =
        (size_t)(s->model->kv_heads * chunk->count * s->model->head_size) * sizeof(uint16_t);
    struct anert_slice rows = {LM_CACHE_TOKEN_AXIS, 0, chunk->count};
    if (!transfer(s, chunk->step, ANERT_OUTPUT, output, rows, ANERT_F16, size_bytes, err))
        return false;
    rows.start = s->position;
    for (int i = 0; i < s->device_count; i++) {
        if (!transfer(s, s->devices[i].step, ANERT_INPUT, output + strlen("new_"), rows, ANERT_F16,
                      size_bytes, err))
            return false;
    }
    return true;
}

/* Only the decoder is sure to have the step for one token, which on the engine costs a compile. */
static int choose_bucket(struct lm_session *s, const struct lm_device *device, int64_t left)
{
    const struct lm_buckets *buckets = lm_device_buckets(device);
    if (device->processor == LM_CPU)
        return lm_cheapest_bucket(buckets, left);
    return left == 1 && device == lm_decode_device(s) ? 0 : buckets->block;
}

/* Runs some of the tokens from the position to `end`, and moves the position past them. */
static bool advance(struct lm_session *s, struct lm_device *device, int64_t end, bool in_blocks,
                    struct chunk *out, struct ir_error *err)
{
    int64_t left = end - s->position;
    const struct lm_buckets *buckets = lm_device_buckets(device);
    int bucket = in_blocks ? buckets->block : choose_bucket(s, device, left);
    int64_t size = buckets->tokens[bucket];
    *out = (struct chunk){lm_device_step(device, bucket, err), left < size ? left : size, size};
    if (!out->step || !run_step(s, out, err))
        return false;
    for (int64_t layer = 0; layer < s->model->layers; layer++)
        if (!extend_cache(s, out, "keys", layer, err) ||
            !extend_cache(s, out, "values", layer, err))
            return false;
    s->position += out->count;
    return true;
}

/* Over `count` of the chunk's tokens, from `first`. */
static bool run_head(struct lm_session *s, struct anert_model *head, const struct chunk *chunk,
                     int64_t first, int64_t count, struct ir_error *err)
{
    size_t size_bytes = (size_t)(s->model->dim * count) * sizeof(float);
    struct anert_slice from = {STREAM_TOKEN_AXIS, first, count}, to = {STREAM_TOKEN_AXIS, 0, count};
    struct anert_error why;
    return transfer(s, chunk->step, ANERT_OUTPUT, "stream", from, ANERT_F32, size_bytes, err) &&
           transfer(s, head, ANERT_INPUT, "stream", to, ANERT_F32, size_bytes, err) &&
           (!anert_model_run(head, &why) || lm_fail_because(err, &why));
}

/* In runs of a fixed length, which compilers turn into vectors. */
static bool are_finite(const float *numbers, int64_t count)
{
    enum { RUN = 64 };
    int others = 0;
    for (; count >= RUN; count -= RUN, numbers += RUN)
        for (int i = 0; i < RUN; i++)
            others |= !(fabsf(numbers[i]) < INFINITY);
    while (count > 0)
        others |= !isfinite(numbers[--count]);
    return !others;
}

static bool read_logits(struct lm_session *s, struct anert_model *head, int64_t row,
                        struct ir_error *err)
{
    struct anert_buffer *buffer;
    struct anert_error why;
    bool ok = !anert_model_buffer(head, ANERT_OUTPUT, "logits", &buffer, &why) &&
              !anert_buffer_read(buffer, &(struct anert_slice){0, row, 1}, ANERT_F32, s->logits,
                                 (size_t)s->model->vocabulary * sizeof *s->logits, &why);
    anert_buffer_release(buffer);
    if (!ok)
        return lm_fail_because(err, &why);
    return are_finite(s->logits, s->model->vocabulary) ||
           ir_fail(err, "the logits are not finite: a value has outgrown fp16; "
                        "--backend sim names the op");
}

/* Puts the tokens after the position. They may lie there already, after a rewind. */
static bool accept(struct lm_session *s, const int32_t *tokens, int64_t count, struct ir_error *err)
{
    if (count < 1)
        return ir_fail(err, "there are no tokens to run");
    if (count > s->context - s->position)
        return ir_fail(err, "%" PRId64 " tokens do not fit in a context of %" PRId64,
                       s->position + count, s->context);
    for (int64_t i = 0; i < count; i++)
        if (tokens[i] < 0 || tokens[i] >= s->model->vocabulary)
            return ir_fail(err, "token %" PRId32 " is outside the model's vocabulary of %" PRId64,
                           tokens[i], s->model->vocabulary);
    memmove(s->tokens + s->position, tokens, (size_t)count * sizeof *tokens);
    return lm_session_reserve(s, s->position + count, err);
}

static float *feed(struct lm_session *s, struct lm_device *device, const int32_t *tokens,
                   int64_t count, bool in_blocks, struct ir_error *err)
{
    int64_t start = s->position;
    struct anert_model *head = lm_device_head(lm_decode_device(s), false, err);
    struct chunk chunk = {0};
    bool ok = head && accept(s, tokens, count, err);
    while (ok && s->position < start + count)
        ok = advance(s, device, start + count, in_blocks, &chunk, err);
    if (ok && run_head(s, head, &chunk, chunk.count - 1, 1, err) && read_logits(s, head, 0, err))
        return s->logits;
    s->position = start;
    return NULL;
}

float *lm_session_feed(struct lm_session *s, const int32_t *tokens, int64_t count,
                       struct ir_error *err)
{
    return feed(s, count == 1 ? lm_decode_device(s) : lm_prefill_device(s), tokens, count, false,
                err);
}

float *lm_session_prefill(struct lm_session *s, const int32_t *tokens, int64_t count,
                          struct ir_error *err)
{
    return feed(s, lm_prefill_device(s), tokens, count, false, err);
}

float *lm_session_prefill_blocks(struct lm_session *s, const int32_t *tokens, int64_t count,
                                 struct ir_error *err)
{
    float *logits = feed(s, lm_prefill_device(s), tokens, count, true, err);
    s->in_blocks = s->position;
    return logits;
}

void lm_session_reuse(struct lm_session *s, const int32_t *prompt, int64_t count, bool whole_blocks)
{
    int64_t usable = whole_blocks ? s->in_blocks : s->position, shared = 0;
    while (shared < count - 1 && shared < usable && s->tokens[shared] == prompt[shared])
        shared++;
    const struct lm_buckets *buckets = lm_device_buckets(lm_prefill_device(s));
    if (whole_blocks)
        shared -= shared % buckets->tokens[buckets->block];
    lm_session_rewind(s, shared);
}

/* `index` is that of the chunk's first token. */
static bool score_chunk(struct lm_session *s, const struct chunk *chunk, int64_t index,
                        lm_logits_sink *sink, void *user, struct ir_error *err)
{
    struct anert_model *head = lm_device_head(lm_prefill_device(s), true, err);
    for (int64_t i = 0; head && i < chunk->count; i++) {
        int64_t row = i % LM_SCORED_TOKENS, left = chunk->count - i;
        if (row == 0 &&
            !run_head(s, head, chunk, i, left < LM_SCORED_TOKENS ? left : LM_SCORED_TOKENS, err))
            return false;
        if (!read_logits(s, head, row, err))
            return false;
        sink(user, index + i, s->logits);
    }
    return head != NULL;
}

bool lm_session_score(struct lm_session *s, const int32_t *tokens, int64_t count,
                      lm_logits_sink *sink, void *user, struct ir_error *err)
{
    int64_t start = s->position;
    bool ok = accept(s, tokens, count, err);
    while (ok && s->position < start + count) {
        int64_t index = s->position - start;
        struct chunk chunk;
        ok = advance(s, lm_prefill_device(s), start + count, false, &chunk, err) &&
             score_chunk(s, &chunk, index, sink, user, err);
    }
    if (!ok)
        s->position = start;
    return ok;
}
