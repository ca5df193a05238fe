// RUN: %self
/* Each setting gives the distribution that it should. */
#include "tools/lm/sampler/sampler.h"
#include "testsuite/support/check.h"

#include <math.h>

enum { SIZE = 5, DRAWS = 40000 };

static const double probabilities[SIZE] = {0.1, 0.4, 0, 0.2, 0.3};

/* `weights` need not add up to 1. */
static void check_shares(struct anelm_sampling settings, const double weights[SIZE])
{
    float logits[SIZE];
    double total = 0;
    for (int i = 0; i < SIZE; i++) {
        logits[i] = (float)log(probabilities[i]) + 500;
        total += weights[i];
    }
    struct sampler *sampler = sampler_create(&settings, SIZE);
    int counts[SIZE] = {0};
    for (int i = 0; i < DRAWS; i++) {
        int32_t token;
        REQUIRE(sampler_choose(sampler, logits, NULL, 0, &token, &(struct ir_error){0}));
        counts[token]++;
    }
    for (int i = 0; i < SIZE; i++)
        CHECK_NEAR((double)counts[i] / DRAWS, weights[i] / total, weights[i] ? 0.01 : 0);
    sampler_destroy(sampler);
}

static struct anelm_sampling with(double temperature, int64_t top_k, double top_p)
{
    return (struct anelm_sampling){temperature, top_k, top_p, .repeat_penalty = 1, .seed = 7};
}

/* -1 on failure. */
static int32_t greedy(double penalty, const float logits[3], const int32_t *history, size_t count)
{
    struct sampler *sampler =
        sampler_create(&(struct anelm_sampling){.repeat_penalty = penalty, .top_p = 1}, 3);
    int32_t token;
    bool ok = sampler_choose(sampler, logits, history, count, &token, &(struct ir_error){0});
    sampler_destroy(sampler);
    return ok ? token : -1;
}

/* Four greedy choices in a row from the same logits, after the prompt {0}, as decimal digits. */
static int series(struct anelm_sampling settings)
{
    struct sampler *sampler = sampler_create(&settings, 3);
    int32_t history[5] = {0};
    int digits = 0;
    for (size_t i = 1; i < IR_COUNT_OF(history); i++) {
        REQUIRE(sampler_choose(sampler, (float[]){8, 7, 5}, history, i, &history[i],
                               &(struct ir_error){0}));
        digits = digits * 10 + history[i] + 1;
    }
    sampler_destroy(sampler);
    return digits;
}

int main(void)
{
    check_shares(with(0, 0, 1), (double[]){0, 1, 0, 0, 0});
    check_shares(with(1e-30, 0, 1), (double[]){0, 1, 0, 0, 0});
    check_shares(with(1, 0, 1), probabilities);
    check_shares(with(1, 99, 1), probabilities);
    check_shares(with(0.5, 0, 1), (double[]){1, 16, 0, 4, 9});
    check_shares(with(1, 2, 1), (double[]){0, 4, 0, 0, 3});
    check_shares(with(1, 0, 0.75), (double[]){0, 4, 0, 2, 3});
    check_shares(with(1, 0, 1e-9), (double[]){0, 1, 0, 0, 0});
    check_shares(with(1, 3, 0.75), (double[]){0, 4, 0, 0, 3}); /* Of what top-k leaves. */
    struct anelm_sampling min_p = with(1, 0, 1);
    min_p.min_p = 0.6;
    check_shares(min_p, (double[]){0, 4, 0, 0, 3});

    CHECK_INT(series((struct anelm_sampling){.repeat_penalty = 2}), 2311);
    CHECK_INT(series((struct anelm_sampling){.repeat_penalty = 2, .repeat_window = 1}), 2121);
    CHECK_INT(series((struct anelm_sampling){.repeat_penalty = 1, .presence_penalty = 2}), 1211);
    CHECK_INT(series((struct anelm_sampling){.repeat_penalty = 1, .frequency_penalty = 2.5}), 1213);
    CHECK_INT(greedy(1, (float[]){1, 2, 2}, NULL, 0), 1);
    CHECK_INT(greedy(2, (float[]){1, 3, 2}, (int32_t[]){1}, 1), 2);
    CHECK_INT(greedy(2, (float[]){-4, -2, -3}, (int32_t[]){1}, 1), 2);
    CHECK_INT(greedy(2, (float[]){1, 5, 2}, (int32_t[]){1, 1, 1}, 3), 1); /* Once a token. */
    CHECK_INT(greedy(1, (float[]){1, NAN, 2}, NULL, 0), -1);
    CHECK_INT(greedy(1, (float[]){1, INFINITY, 2}, NULL, 0), -1);
    return check_status();
}
