/* A Hugging Face model folder: its family, its sizes and its weights. */
#ifndef TOOLS_LM_MODEL_MODEL_H
#define TOOLS_LM_MODEL_MODEL_H

#include "ir/format/safetensors.h"

/* A GIR param, as -D would give it. */
struct lm_param {
    const char *name, *value;
};

/* A projection that every layer has. Its module is "LAYER_PREFIX.I.NAME". */
struct lm_projection {
    const char *name; /* "self_attn.q_proj" */
    int64_t inputs, outputs;
    bool shares_input; /* With the projection before it. */
};

struct lm_config_reader;

struct lm_family {
    const char *name;         /* The model_type, and with ".gir" its source. */
    const char *architecture; /* Its class in transformers. */
    const char *body;         /* "model": starts the name of each weight but the head's. */
    const char *layer_prefix; /* "model.layers" */
    const char *token_table;  /* The weight that a head may be tied to. */
    bool transposed;          /* Projections are stored as [inputs, outputs]. */
    void (*read_config)(struct lm_config_reader *reader);
};

#define LM_HEAD_WEIGHT "lm_head.weight"

/* A weight that the checkpoint has under another name than the family's source uses. */
struct lm_alias {
    const char *name, *stored_name;
};

/* A zeroed model is safe to close. */
struct lm_model {
    const char *folder;
    const struct lm_family *family;
    int64_t vocabulary, dim, hidden, layers, heads, kv_heads, head_size;
    int64_t context_limit;
    bool tied, is_rotary;
    int64_t padding_id; /* Looking this token up gives its embedding no gradient. Or -1. */
    int32_t start_id;   /* What a text starts with, as far as the config tells. */
    IR_VEC(struct lm_param) params;
    IR_VEC(struct lm_projection) projections;

    /* Mapped, and found by the names in the family's source, which are those that transformers
     * writes today. Empty after lm_model_open_config. */
    struct ir_checkpoint checkpoint;
    IR_VEC(struct lm_alias) aliases;
    struct ir_arena arena;
};

/* Refuses by name whatever is not implemented. Reads headers only, so it is quick. Whether each
 * weight is there, in the right shape, is checked by the compile. Close the model either way. */
bool lm_model_open(struct lm_model *out, const char *folder, struct ir_error *err);

/* The same with no weights, for training from scratch. `path` is a folder or a config file. */
bool lm_model_open_config(struct lm_model *out, const char *path, struct ir_error *err);

/* GPT-2 124M's config, with no folder and no weights. */
bool lm_model_open_sample(struct lm_model *out, struct ir_error *err);

void lm_model_close(struct lm_model *model);

/* The names of weights. The first is NULL when memory runs out. */
const char *lm_projection_weight(struct ir_arena *arena, const struct lm_model *model,
                                 int64_t layer, const struct lm_projection *projection);
const char *lm_head_weight(const struct lm_model *model);

#endif
