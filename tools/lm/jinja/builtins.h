/* What a template can do with its values. */
#ifndef TOOLS_LM_JINJA_BUILTINS_H
#define TOOLS_LM_JINJA_BUILTINS_H

#include "tools/lm/jinja/print.h"

extern const struct jinja_builtin jinja_filters[], jinja_sequence_filters[], jinja_functions[];

/* Each finds its builtin by `call->name`. */
struct jinja_value jinja_apply_filter(struct jinja_call *call);
bool jinja_apply_test(struct jinja_call *call);

struct jinja_value jinja_binary(struct jinja_machine *m, enum jinja_infix infix,
                                struct jinja_value a, struct jinja_value b);

/* x.name tries a method ahead of a key, and x[key] the other way round. */
struct jinja_value jinja_member(struct jinja_machine *m, struct jinja_value x, const char *name);
struct jinja_value jinja_item(struct jinja_machine *m, struct jinja_value x,
                              struct jinja_value key);
struct jinja_value jinja_slice(struct jinja_machine *m, struct jinja_value x,
                               const struct jinja_value bounds[3]);

/* False if Python's type has no method of that name. One that would change its object is
 * undefined, as in Jinja's sandbox. */
bool jinja_method(struct jinja_machine *m, struct jinja_value x, const char *name,
                  struct jinja_value *out);

/* The pairs of a dict, as a collection of the given kind. */
struct jinja_value jinja_dict_items(struct jinja_machine *m, const struct jinja_list *dict,
                                    enum jinja_kind kind);

#endif
