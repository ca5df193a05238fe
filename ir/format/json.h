/* What the JSON formats share, over jansson. */
#ifndef IR_FORMAT_JSON_H
#define IR_FORMAT_JSON_H

#include "ir/op.h"
#include "ir/support/text.h"

#include <jansson.h>

/* Python writes numbers that jansson refuses. If the text has any, this returns true and appends it
 * with those respelt, line for line. An integer beyond 64 bits becomes a real. NaN and the
 * infinities become objects such as {"__float__": "NaN"}, which is transformers' own spelling. */
bool ir_json_respell_python(const char *text, size_t length, struct ir_text *out);

/* A text file that holds one object, in which Python's numbers may stand. NULL on failure. */
json_t *ir_json_read_file(const char *path, struct ir_error *err);

/* Each gets a member of an object, or fails and says what the member should be. */
bool ir_json_int(const json_t *object, const char *key, int64_t min, int64_t max, int64_t *out,
                 struct ir_error *err);
bool ir_json_index(const json_t *object, const char *key, size_t count, size_t *out,
                   struct ir_error *err);
bool ir_json_string(const json_t *object, const char *key, const char **out, struct ir_error *err);
bool ir_json_list(const json_t *object, const char *key, const json_t **out, struct ir_error *err);
bool ir_json_ints(const json_t *object, const char *key, struct ir_ints *out, struct ir_error *err);
bool ir_json_dtype(const json_t *object, const char *key, enum ir_dtype *out, struct ir_error *err);

/* The position of a string among `choices`, which end with NULL. */
bool ir_json_choice(const json_t *object, const char *key, const char *const *choices, int *out,
                    struct ir_error *err);

/* From the members "dtype" and "shape". */
bool ir_json_type(const json_t *object, struct ir_type *out, struct ir_error *err);

/* Whether a value is an integer from 0 to count - 1. */
bool ir_json_is_index(const json_t *value, size_t count);

/* The functions below take over the references that they are given. They return NULL, or pass it
 * on, for want of memory and for text that is not UTF-8. */

json_t *ir_json_from_ints(const int64_t *items, int count);

/* For text that only people read: if it is not UTF-8, its other bytes become '?'. */
json_t *ir_json_from_label(const char *text);

json_t *ir_json_with(json_t *object, const char *key, json_t *value);
json_t *ir_json_with_type(json_t *object, const struct ir_type *type);
json_t *ir_json_with_item(json_t *list, json_t *item);

/* Appends a value on one line, by any reader's idea of a line. NULL marks the text as failed. */
void ir_json_append(struct ir_text *out, json_t *value);

/* The same for a value that the caller keeps, with jansson's flags. */
void ir_json_append_borrowed(struct ir_text *out, const json_t *value, size_t flags);

/* Appends the item at `index` of a list that has one to a line. */
void ir_json_append_line(struct ir_text *out, size_t index, int indent, json_t *value);

/* Whether the text that these wrote is complete. */
bool ir_json_check_written(const struct ir_text *text, struct ir_error *err);

/* A member that is a string, or else "". */
static inline const char *ir_json_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

#endif
