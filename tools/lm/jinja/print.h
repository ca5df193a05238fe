/* Values as text: Python's str, repr and formats, and JSON. */
#ifndef TOOLS_LM_JINJA_PRINT_H
#define TOOLS_LM_JINJA_PRINT_H

#include "tools/lm/jinja/string.h"

struct jinja_string jinja_str(struct jinja_machine *m, struct jinja_value x);

/* The arguments of Python's json.dumps. */
struct jinja_json_style {
    bool ascii, sorted;
    const struct jinja_string *indent; /* NULL for one line. */
    struct jinja_string item_separator, key_separator;
};

struct jinja_string jinja_json(struct jinja_machine *m, struct jinja_value x,
                               const struct jinja_json_style *style);

/* `format % arguments` with %s, %r, %d and %%; and str.format with fields that have no format. */
struct jinja_string jinja_percent_format(struct jinja_machine *m, struct jinja_string format,
                                         struct jinja_value arguments);
struct jinja_string jinja_brace_format(struct jinja_call *call, struct jinja_string format);

#endif
