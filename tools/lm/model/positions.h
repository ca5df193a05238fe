/* The settings of config.json that say how a token sees others' positions: RoPE and windows. Each
 * is read after the model's sizes. */
#ifndef TOOLS_LM_MODEL_POSITIONS_H
#define TOOLS_LM_MODEL_POSITIONS_H

#include "tools/lm/model/config.h"

/* Where families read the same settings differently. */
struct rope_dialect {
    double base;         /* The default rope_theta. */
    double sliding_base; /* The same for sliding layers; 0 if those have no RoPE of their own. */
    bool is_phi3;        /* It may rotate part of a head, and has older names for longrope. */
};

/* Defines the params of rope.gir. It may change the model's context limit. */
void config_read_rope(struct lm_config_reader *r, struct rope_dialect dialect);

/* sliding_window, which is 0 if it is null. */
int64_t config_window(struct lm_config_reader *r, int64_t fallback);

/* Defines which layers slide: as layer_types says, or else `slides`. With a window of 0 none may.
 */
void config_read_layer_types(struct lm_config_reader *r, int64_t window, config_layer_test *slides);

#endif
