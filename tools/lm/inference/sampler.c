#include "tools/lm/inference/sampler.h"

#include "ir/eval/random.h"

#include <math.h>
#include <stdlib.h>

struct candidate {
    float score; /* A logit, and later a weight. */
    int32_t id;
};

struct sampler {
    struct sampling settings;
    struct ir_random random;
    size_t size;
    struct candidate candidates[];
};

struct sampler *sampler_create(const struct sampling *settings, int32_t vocabulary_size)
{
    size_t size = (size_t)vocabulary_size;
    struct sampler *sampler = malloc(sizeof *sampler + size * sizeof(struct candidate));
    if (sampler) {
        sampler->settings = *settings;
        sampler->random = ir_random_start((uint64_t)settings->seed, "sampler");
        sampler->size = size;
    }
    return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
    free(sampler);
}

/* The likelier goes first, and of two equals the lower id. */
static bool precedes(struct candidate a, struct candidate b)
{
    return a.score > b.score || (a.score == b.score && a.id < b.id);
}

static void sift_down(struct candidate *heap, size_t count, size_t at)
{
    struct candidate moved = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], moved))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

/* Moves the likeliest candidates to the end, until they are `limit` or weigh `mass`, and returns
 * how many they are. That is mostly a few, so a heap is far cheaper than a sort. */
static size_t take_likeliest(struct candidate *heap, size_t count, size_t limit, double mass)
{
    for (size_t i = count / 2; i-- > 0;)
        sift_down(heap, count, i);
    size_t taken = 0;
    for (double sum = 0; taken < limit && (!taken || sum < mass);) {
        struct candidate best = heap[0];
        size_t left = count - ++taken;
        heap[0] = heap[left];
        sift_down(heap, left, 0);
        heap[left] = best;
        sum += best.score;
    }
    return taken;
}

static double total_weight(const struct candidate *candidates, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += candidates[i].score;
    return sum;
}

static int32_t draw(struct sampler *sampler, struct candidate best)
{
    const struct sampling *settings = &sampler->settings;
    struct candidate *end = sampler->candidates + sampler->size;
    size_t count = sampler->size;
    if (settings->top_k > 0 && (uint64_t)settings->top_k < count)
        count = take_likeliest(end - count, count, (size_t)settings->top_k, INFINITY);
    for (struct candidate *c = end - count; c < end; c++)
        c->score = expf((float)((c->score - best.score) / settings->temperature));
    if (settings->top_p < 1)
        count = take_likeliest(end - count, count, count,
                               settings->top_p * total_weight(end - count, count));

    double left = ir_random_uniform(&sampler->random) * total_weight(end - count, count);
    for (const struct candidate *c = end - count; c < end; c++) {
        if ((left -= c->score) < 0)
            return c->id;
    }
    return best.id;
}

bool sampler_choose(struct sampler *sampler, const float *logits, const int32_t *history,
                    size_t history_count, int32_t *out_token, struct ir_error *err)
{
    struct candidate *candidates = sampler->candidates;
    for (size_t i = 0; i < sampler->size; i++)
        candidates[i] = (struct candidate){logits[i], (int32_t)i};
    float penalty = (float)sampler->settings.repeat_penalty;
    for (size_t i = 0; i < history_count; i++) {
        float logit = logits[history[i]];
        candidates[history[i]].score = logit < 0 ? logit * penalty : logit / penalty;
    }

    struct candidate best = {-INFINITY, 0};
    for (size_t i = 0; i < sampler->size && !isnan(best.score); i++) {
        if (!(candidates[i].score <= best.score))
            best = candidates[i];
    }
    if (!isfinite(best.score))
        return ir_fail(err, "the model's logits are not finite");
    *out_token = sampler->settings.temperature > 0 ? draw(sampler, best) : best.id;
    return true;
}
