#include "tools/lm/sampler/sampler.h"

#include "ir/support/random.h"

#include <math.h>
#include <stdlib.h>

struct candidate {
    float score; /* A logit, and later a weight. */
    int32_t id;
};

struct sampler {
    struct anelm_sampling settings;
    struct ir_random random;
    size_t size, chosen_count;
    bool *seen; /* For each id; all false between calls. */
    struct candidate candidates[];
};

struct anelm_sampling sampler_defaults(void)
{
    return (struct anelm_sampling){.top_p = 1, .repeat_penalty = 1, .seed = -1};
}

bool sampler_check(const struct anelm_sampling *s, struct ir_error *err)
{
    const struct {
        bool holds;
        const char *rule;
    } rules[] = {
        {s->temperature >= 0 && isfinite(s->temperature), "temperature must be 0 or more"},
        {s->top_k >= 0, "top_k must be 0 or more"},
        {s->top_p > 0 && s->top_p <= 1, "top_p must be above 0, and at most 1"},
        {s->min_p >= 0 && s->min_p <= 1, "min_p must be from 0 to 1"},
        {s->repeat_penalty > 0 && isfinite(s->repeat_penalty), "repeat_penalty must be above 0"},
        {s->repeat_window >= 0, "repeat_window must be 0 or more"},
        {isfinite(s->presence_penalty), "presence_penalty must be finite"},
        {isfinite(s->frequency_penalty), "frequency_penalty must be finite"},
    };
    for (size_t i = 0; i < IR_COUNT_OF(rules); i++) {
        if (!rules[i].holds)
            return ir_fail(err, "%s", rules[i].rule);
    }
    return true;
}

struct sampler *sampler_create(const struct anelm_sampling *settings, int32_t vocabulary_size)
{
    size_t size = (size_t)vocabulary_size;
    struct sampler *sampler =
        calloc(1, sizeof *sampler + size * (sizeof(struct candidate) + sizeof(bool)));
    if (sampler) {
        sampler->settings = *settings;
        sampler->random = ir_random_start((uint64_t)settings->seed, "sampler");
        sampler->size = size;
        sampler->seen = (bool *)(sampler->candidates + size);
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
    const struct anelm_sampling *settings = &sampler->settings;
    struct candidate *end = sampler->candidates + sampler->size;
    size_t count = sampler->size;
    if (settings->top_k > 0 && (uint64_t)settings->top_k < count)
        count = take_likeliest(end - count, count, (size_t)settings->top_k, INFINITY);
    for (struct candidate *c = end - count; c < end; c++)
        c->score = expf((float)((c->score - best.score) / settings->temperature));
    if (settings->top_p < 1)
        count = take_likeliest(end - count, count, count,
                               settings->top_p * total_weight(end - count, count));
    for (struct candidate *c = end - count; c < end; c++)
        c->score = c->score < settings->min_p ? 0 : c->score; /* The likeliest weighs 1. */

    double left = ir_random_uniform(&sampler->random) * total_weight(end - count, count);
    for (const struct candidate *c = end - count; c < end; c++) {
        if ((left -= c->score) < 0)
            return c->id;
    }
    return best.id;
}

static void list_candidates(struct sampler *sampler, const float *logits)
{
    for (size_t i = 0; i < sampler->size; i++)
        sampler->candidates[i] = (struct candidate){logits[i], (int32_t)i};
}

static void penalize(struct sampler *sampler, const float *logits, const int32_t *history,
                     size_t count)
{
    const struct anelm_sampling *settings = &sampler->settings;
    size_t window = (size_t)settings->repeat_window;
    float penalty = (float)settings->repeat_penalty;
    for (size_t i = window && window < count ? count - window : 0; i < count; i++) {
        float logit = logits[history[i]];
        sampler->candidates[history[i]].score = logit < 0 ? logit * penalty : logit / penalty;
    }
    size_t first_chosen = sampler->chosen_count < count ? count - sampler->chosen_count : 0;
    for (size_t i = first_chosen; i < count; i++) {
        double presence = sampler->seen[history[i]] ? 0 : settings->presence_penalty;
        sampler->candidates[history[i]].score -= (float)(presence + settings->frequency_penalty);
        sampler->seen[history[i]] = true;
    }
    for (size_t i = first_chosen; i < count; i++)
        sampler->seen[history[i]] = false;
}

bool sampler_choose(struct sampler *sampler, const float *logits, const int32_t *history,
                    size_t history_count, int32_t *out_token, struct ir_error *err)
{
    const struct candidate *candidates = sampler->candidates;
    list_candidates(sampler, logits);
    penalize(sampler, logits, history, history_count);
    sampler->chosen_count++;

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

size_t sampler_rank(struct sampler *sampler, const float *logits, size_t count, int32_t *out_ids)
{
    list_candidates(sampler, logits);
    count = take_likeliest(sampler->candidates, sampler->size,
                           count < sampler->size ? count : sampler->size, INFINITY);
    for (size_t i = 0; i < count; i++)
        out_ids[i] = sampler->candidates[sampler->size - 1 - i].id;
    return count;
}

double log_sum_exp(const float *logits, int64_t count)
{
    float top = logits[0];
    for (int64_t i = 1; i < count; i++)
        top = logits[i] > top ? logits[i] : top;
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += expf(logits[i] - top);
    return log(sum) + top;
}
