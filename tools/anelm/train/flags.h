/* A struct of options, seen through its table of flags: which were given, and the same as JSON.
 * A count or choice that is not set is -1, a real is NaN, and the other kinds are zeroed. */
#ifndef TOOLS_ANELM_TRAIN_FLAGS_H
#define TOOLS_ANELM_TRAIN_FLAGS_H

#include "ir/format/json.h"
#include "tools/cli/cli.h"

void flags_unset(const struct cli_flag *flags, void *options);

/* Adds the flags that are set to an object, as ir_json_with does. */
json_t *flags_save(const struct cli_flag *flags, const void *options, json_t *object);

/* Fails, naming the first, if a flag is set to something else than `saved` holds. */
bool flags_agree(const struct cli_flag *flags, const void *options, const json_t *saved,
                 struct ir_error *err);

/* Each fills in the flags that are not set. The first marks the arena if memory runs out. */
void flags_restore(const struct cli_flag *flags, void *options, const json_t *saved,
                   struct ir_arena *arena);
void flags_default(const struct cli_flag *flags, void *options, const void *defaults);

#endif
