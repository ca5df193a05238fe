/* The components of tokenizer.json: objects with a "type", or a "Sequence" of them, or null. */
#ifndef TOOLS_LM_TOKENIZER_COMPONENT_H
#define TOOLS_LM_TOKENIZER_COMPONENT_H

#include "ir/format/json.h"

struct component_type {
    const char *name;
    bool (*read)(void *user, const json_t *json, struct ir_error *err); /* NULL does nothing. */
};

/* Calls the reader of each component in order. `list_key` is the member of a Sequence that holds
 * its parts. `types` ends with a zeroed row; a type that it lacks is refused by name. */
bool component_read(const json_t *json, const char *list_key, const struct component_type *types,
                    void *user, struct ir_error *err);

/* Whether the component is of this type, or is a Sequence that holds one. */
bool component_includes(const json_t *json, const char *list_key, const char *type);

/* A member that is true or false, or else takes the default. */
bool component_flag(const json_t *json, const char *key, bool otherwise);

/* The member "type", of a component that has been recognised. */
const char *component_name(const json_t *json);

/* For a Metaspace, "always", "first" or "never", from the current member or its forerunner. */
enum prepend_scheme { PREPEND_ALWAYS, PREPEND_FIRST, PREPEND_NEVER };
bool component_prepend_scheme(const json_t *json, int *out_scheme, struct ir_error *err);

#endif
