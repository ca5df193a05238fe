/* The interpreter, which walks a template's tree. */
#ifndef TOOLS_LM_JINJA_RUN_H
#define TOOLS_LM_JINJA_RUN_H

#include "tools/lm/jinja/builtins.h"

/* A loop's turn, a macro's call and a captured block each have one. An `if` has none. */
struct jinja_scope {
    struct jinja_scope *outer;
    struct jinja_list variables; /* As a dict. */
};

struct jinja_scope *jinja_scope_create(struct jinja_machine *m, struct jinja_scope *outer);
void jinja_define(struct jinja_machine *m, struct jinja_scope *scope, const char *name,
                  struct jinja_value value);

struct jinja_value jinja_evaluate(struct jinja_machine *m, struct jinja_scope *scope,
                                  const struct jinja_node *node);

/* Runs the statements under a node in a scope of their own, and returns their output. */
struct jinja_string jinja_capture(struct jinja_machine *m, struct jinja_scope *outer,
                                  const struct jinja_node *block);

/* loop(items): runs a recursive loop again, one level down, and returns its output. */
struct jinja_string jinja_recurse(struct jinja_machine *m, const struct jinja_loop *loop,
                                  struct jinja_value items);

#endif
