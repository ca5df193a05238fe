/* What a run starts from: a model, or just its config, and perhaps a tokenizer. */
#ifndef TOOLS_LM_TRAINING_ORIGIN_H
#define TOOLS_LM_TRAINING_ORIGIN_H

#include "ir/format/json.h"
#include "ir/support/digest.h"
#include "tools/lm/model/model.h"
#include "tools/lm/tokenizer/conventions.h"

/* A zeroed origin is safe to close. */
struct origin {
    struct lm_model model;
    json_t *config;
    struct ir_digest digest; /* Of the config, and of the weights if there are any. */
    const char *tokenizer_folder;
    struct tokenizer *tokenizer; /* NULL until origin_open_tokenizer. */
    struct conventions conventions;
    int32_t end_id; /* Ends a text; -1 if there is none. */
};

/* `tokenizer` may be NULL, for the model's own. Close the origin either way. */
bool origin_open(struct origin *out, const char *model, const char *tokenizer, bool scratch,
                 struct ir_error *err);
void origin_close(struct origin *origin);

bool origin_has_tokenizer(struct origin *origin);

/* With `as_at_first`, texts get the ids that release 0.1.0 gave them, as its runs need to resume:
 * tokenizer_config.json changes none, and the first of the configs' end ids ends a text. */
bool origin_open_tokenizer(struct origin *origin, bool as_at_first, struct ir_error *err);

#endif
