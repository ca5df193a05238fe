/* Which form each of a model's weights is stored in, and what the compiler must be told of that. */
#ifndef TOOLS_LM_COMPRESSION_COMPRESSION_H
#define TOOLS_LM_COMPRESSION_COMPRESSION_H

#include "ir/support/text.h"
#include "tools/lm/model/compiler.h"
#include "tools/lm/tokenizer/tokenizer.h"

struct lm_compression_options {
    const char *const *rules; /* Each is FORM or FORM=PATTERN, and the later wins. */
    size_t rule_count;
    const char *calibration; /* A text file, or NULL for text that the model samples. */
    void (*warn)(void *user, const char *message); /* Optional. */
    void *user;
};

/* A zeroed one compresses nothing, and is safe to finalize. */
struct lm_compression {
    const struct lm_model *model;
    IR_VEC(const char *) rules; /* As the compiler takes them. */
    const char *summary;        /* As they were given, with spaces between. */
    double read_bytes;          /* Of the projections and the head, which each token reads. */
    bool needs_statistics;
    struct token_list text;          /* To calibrate on. Empty until it is read or sampled. */
    IR_VEC(const char *) statistics; /* The files that lm_calibrate has written. */
    struct ir_arena arena;
};

/* Checks the rules against the model, which it keeps, and reads the text. Finalize it either way.
 */
bool lm_compression_init(struct lm_compression *out, const struct lm_model *model,
                         const struct lm_compression_options *options, struct ir_error *err);
void lm_compression_fini(struct lm_compression *compression);

/* These take NULL for no compression. */

static inline bool lm_compresses(const struct lm_compression *compression)
{
    return compression && compression->rules.count;
}

/* Adds to the text of a cache key. */
void lm_compression_add_to_key(const struct lm_compression *compression, struct ir_text *key);

/* Gives the compiler the rules, and the statistics if there are any. */
bool lm_compression_apply(const struct lm_compression *compression, struct anec_compiler *compiler);

#endif
