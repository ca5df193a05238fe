/* Reading config.json into a model. Each read gives a usable value whatever happens, and the first
 * failure is kept, so that a family's mapping is a plain list of settings. */
#ifndef TOOLS_LM_MODEL_CONFIG_H
#define TOOLS_LM_MODEL_CONFIG_H

#include "ir/format/json.h"
#include "tools/lm/model/model.h"

struct lm_config_reader {
    const json_t *object; /* The config, or the part of it that is being read. */
    struct lm_model *model;
    struct ir_error *err;
    bool failed;
};

void config_fail(struct lm_config_reader *r, const char *format, ...) IR_PRINTF(2, 3);

/* NULL for a setting that is absent or null. The readers below then give `fallback`. */
const json_t *config_find(const struct lm_config_reader *r, const char *key);

/* Whether a setting is there, even as null. */
bool config_has(const struct lm_config_reader *r, const char *key);

enum { CONFIG_REQUIRED = 0 };       /* As the fallback of a size or a number. */
enum { CONFIG_MAX_SIZE = 1 << 24 }; /* Products of two sizes are then safe. */

int64_t config_size(struct lm_config_reader *r, const char *key, int64_t fallback);
double config_positive(struct lm_config_reader *r, const char *key, double fallback);
bool config_flag(struct lm_config_reader *r, const char *key, bool fallback);
const char *config_string(struct lm_config_reader *r, const char *key, const char *fallback);

/* Fails with the setting and its value, which is not implemented. `instead` may be NULL. */
void config_refuse(struct lm_config_reader *r, const char *key, const char *instead);

/* Each gives the family's source a param. */
void config_define(struct lm_config_reader *r, const char *name, double value);
void config_define_string(struct lm_config_reader *r, const char *name, const char *value);

typedef bool config_layer_test(struct lm_config_reader *r, int64_t layer);

/* The same with a list, of what `test` says of each layer. */
void config_define_by_layer(struct lm_config_reader *r, const char *name, config_layer_test *test);

void config_add_projection(struct lm_config_reader *r, const char *name, int64_t inputs,
                           int64_t outputs);

/* One more that reads the last one's input. */
void config_add_sibling(struct lm_config_reader *r, const char *name, int64_t outputs);

/* Picks the family by model_type, and has it read the rest. */
void config_read_family(struct lm_config_reader *r);

#endif
