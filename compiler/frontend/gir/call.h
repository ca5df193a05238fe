/* Calls. A name in front of a parenthesis is a func, else a builtin, else a row of the op table. */
#ifndef COMPILER_FRONTEND_GIR_CALL_H
#define COMPILER_FRONTEND_GIR_CALL_H

#include "compiler/frontend/gir/elaborate.h"

/* A call with its arguments evaluated. One that was given by name has a GIR_NAMED node. */
struct gir_call {
    const struct gir_node *node;
    const char *name;
    struct gir_argument *arguments;
    size_t count, positional_count;
};

struct gir_builtin {
    const char *name;
    const char *argument_names; /* Separated by spaces. */
    int fewest;
    /* Takes the arguments in the order of their names. One that was left out has no node. */
    struct gir_value (*apply)(struct gir_elaborator *e, const struct gir_node *call,
                              const struct gir_argument *arguments);
};

enum { GIR_MAX_SLOTS = 8 }; /* Named operands of an op, or arguments of a builtin. */

/* call.c */
struct gir_value gir_evaluate_call(struct gir_elaborator *e, const struct gir_node *node);

static inline bool gir_push_argument(struct gir_elaborator *e, struct gir_argument argument)
{
    return ir_vec_push(&e->arguments, argument) || gir_out_of_memory(&e->unit->reporter);
}

/* Where a tensor makes no sense, `f16` and `ones` keep their meaning even if one has that name. */
struct gir_value gir_evaluate_setting(struct gir_elaborator *e, const struct gir_node *node);

/* The position of a word among words that are separated by spaces, or -1. */
int gir_find_word(const char *words, const char *word);

/* Reports a named argument that is among neither `words` nor `attrs`, which may be NULL. */
void gir_report_unknown_argument(struct gir_elaborator *e, const struct gir_call *call,
                                 const struct gir_node *named, const char *words,
                                 const struct ir_attr_set *attrs);

/* Reports the argument at `index` of `words` as missing. */
struct gir_value gir_report_missing(struct gir_elaborator *e, const struct gir_call *call,
                                    const char *words, int index);

/* Puts a named argument in its slot, unless that is taken. */
bool gir_fill_slot(struct gir_elaborator *e, struct gir_argument *slot, struct gir_argument named);

/* func.c */
struct gir_value gir_inline_func(struct gir_elaborator *e, const struct gir_call *call,
                                 struct gir_place func);

/* builtin.c. gir_predefine gives the builtins, the ops and names such as `f16` their meanings. */
bool gir_predefine(struct gir_unit *unit);
struct gir_value gir_call_builtin(struct gir_elaborator *e, const struct gir_call *call,
                                  const struct gir_builtin *builtin);

/* grad.c */
struct gir_value gir_grad(struct gir_elaborator *e, const struct gir_node *call,
                          const struct gir_argument *arguments);

/* index.c */
struct gir_value gir_index_tensor(struct gir_elaborator *e, const struct gir_node *node,
                                  struct ir_op *tensor);

/* weight.c */
struct gir_value gir_make_weight(struct gir_elaborator *e, const struct gir_node *call,
                                 const struct gir_argument *arguments);

/* constant.c */
struct gir_value gir_emit_scalar(struct gir_elaborator *e, struct gir_argument number,
                                 enum ir_dtype dtype);
struct gir_value gir_make_constant(struct gir_elaborator *e, const struct gir_node *call,
                                   struct gir_argument values, const struct ir_type *type);

/* attribute.c */
bool gir_expect_bool(struct gir_elaborator *e, struct gir_argument given, const char *what,
                     bool *out);
bool gir_set_attribute(struct gir_elaborator *e, struct gir_argument given,
                       const struct ir_attr_info *field, union ir_attrs *attrs);

/* op.c. gir_apply_op turns the numbers among the operands into scalars. */
struct gir_value gir_call_op(struct gir_elaborator *e, const struct gir_call *call,
                             enum ir_opcode opcode);
struct gir_value gir_apply_op(struct gir_elaborator *e, const struct gir_node *node,
                              enum ir_opcode opcode, const struct gir_argument *operands,
                              size_t count, const union ir_attrs *attrs);

/* infix.c */
struct gir_value gir_apply_to_numbers(struct gir_elaborator *e, const struct gir_node *node,
                                      enum gir_infix infix, double x, double y);

#endif
