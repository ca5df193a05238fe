/* What a run was asked to do. The table of flags also drives how settings are saved, restored and
 * compared, so a new flag is one row and one default. */
#ifndef TOOLS_ANELM_TRAIN_SETTINGS_H
#define TOOLS_ANELM_TRAIN_SETTINGS_H

#include "ir/format/json.h"
#include "tools/cli/cli.h"

enum train_schedule { TRAIN_COSINE, TRAIN_CONSTANT };

struct train_settings {
    const char *out;
    bool resume, show_example;
    double epochs; /* Stands for `steps`; NaN if it is not given. */

    /* These may move between resumes; their contents may not change. */
    const char *model, *data, *eval_data, *tokenizer, *adapter, *calibration;

    /* Fixed for the life of a run. */
    int data_format; /* enum data_format */
    int64_t sequence_length, batch, accumulate, seed;
    double holdout;
    bool scratch, train_prompts, no_special, chat;
    int chat_template; /* Of CLI_TEMPLATES. */
    const char *variables;
    int64_t lora_rank; /* 0 trains the model itself. */
    double lora_alpha;
    bool lora_stabilized;
    const char *lora_targets;
    struct cli_list compress;
    int schedule; /* enum train_schedule */
    int64_t warmup;
    double learning_rate, final_fraction;
    double weight_decay, clip_norm, beta1, beta2, epsilon, loss_scale;

    /* A resume may change these. */
    int64_t steps, decay_steps;
    int64_t save_every, eval_every, eval_windows, sample_every, sample_tokens;
    const char *sample_prompt;
    int backend, route;
    int weights_mode; /* enum trainer_weights_mode */
    int64_t threads;
    int cblas; /* enum anert_cblas */
};

extern const struct cli_group settings_groups[];

/* With every setting marked as not given, for cli_parse to fill in. */
struct train_settings settings_unset(void);

/* Refuses values that are out of range, and for a new run flags that are missing or idle. */
bool settings_check(const struct train_settings *settings, struct ir_error *err);

/* Takes what was not given from a saved run. Fails, naming the flag, if a fixed one differs. */
bool settings_restore(struct train_settings *settings, const json_t *saved, struct ir_arena *arena,
                      struct ir_error *err);

/* Gives defaults to what is still not set. */
void settings_complete(struct train_settings *settings, int64_t context_limit);

/* Keyed by flag, without the dashes. NULL when memory runs out. */
json_t *settings_to_json(const struct train_settings *settings);

/* The step at which the cosine reaches its floor. */
int64_t settings_horizon(const struct train_settings *settings);

/* Steps count from 1. */
double settings_learning_rate(const struct train_settings *settings, int64_t step);

#endif
