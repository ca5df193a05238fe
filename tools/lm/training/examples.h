/* Examples, each of which gets a window of its own. They are gathered whole, and cut to fit once
 * the length of a window is known. */
#ifndef TOOLS_LM_TRAINING_EXAMPLES_H
#define TOOLS_LM_TRAINING_EXAMPLES_H

#include "tools/lm/training/data.h"

struct example {
    size_t start, length; /* Among the tokens. */
    size_t line;          /* Of its record. */
};

/* Zeroed examples are empty. */
struct examples {
    IR_VEC(struct example) list;
    struct token_list tokens;
    IR_VEC(bool) counted; /* For each token, whether the loss counts it. */
};

/* False when memory runs out. */
bool examples_start(struct examples *examples, size_t line);
bool examples_add_token(struct examples *examples, int32_t token, bool counted);

/* Gives the data, which has no tokens yet, a window for each example that has a target within it.
 * Warns of those that do not fit; if none does, and `has_other_data` is false, that is an error. */
bool examples_fit(const struct examples *examples, struct data *data,
                  const struct data_options *options, bool has_other_data, struct ir_error *err);

void examples_fini(struct examples *examples);

#endif
