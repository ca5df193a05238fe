/* Runs a tree, to build the graph that it describes.
 *
 * A mistake is reported where it is found and gives GIR_ERROR, which all later uses pass on in
 * silence. So one run finds every independent mistake, and none of their consequences. */
#ifndef COMPILER_FRONTEND_GIR_ELABORATE_H
#define COMPILER_FRONTEND_GIR_ELABORATE_H

#include "compiler/frontend/gir/unit.h"
#include "ir/build.h"

/* The graph's body, one call of a func, or the value of a param. */
struct gir_frame {
    uint32_t id;
    const struct ir_source *source;
    const struct ir_call *call;
    const struct gir_node *func; /* NULL outside a func. */
    int call_depth;
    size_t first_shadowed;
    bool returned;
    struct gir_value result;
};

/* A value, and the expression that gave it. */
struct gir_argument {
    struct gir_value value;
    const struct gir_node *node;
};

struct gir_shadowed {
    struct gir_symbol *symbol;
    struct gir_value value;
    uint32_t frame;
};

struct gir_elaborator {
    struct gir_unit *unit;
    struct ir_builder builder;
    struct gir_frame frame;
    struct ir_region *block; /* The kernel, host or weights block that is open, or NULL. */
    struct ir_region *loose; /* Where the last loose op went, while more can follow it. */
    int program_count;
    IR_VEC(struct gir_shadowed) shadowed;  /* Callers' bindings, restored on return. */
    IR_VEC(struct gir_argument) arguments; /* Of the calls in progress. */
    IR_VEC(struct ir_op *) operands;       /* Of the op being built. */
    struct ir_map scalars;
    struct ir_map grad_copies;          /* See struct grad_request. */
    struct ir_map shelves;              /* Of the lists that can grow: see infix.c. */
    struct ir_checkpoint named_weights; /* Those of the `weights` line, once they are needed. */
    struct ir_error err; /* Here, since it is too large for the frames of a recursion. */
    int depth;
};

/* elaborate.c: reports, limits and names. */
struct ir_loc gir_loc(const struct gir_elaborator *e, const struct gir_node *node);
struct gir_value gir_error(struct gir_elaborator *e, const struct gir_node *node,
                           const char *format, ...) IR_PRINTF(3, 4);

/* Each is false once a limit has stopped the run. A descent that succeeds ends with `depth--`. */
bool gir_descend(struct gir_elaborator *e, const struct gir_node *node);
bool gir_take_steps(struct gir_elaborator *e, const struct gir_node *node, size_t count);

/* Takes the steps for handling a name or a string, of which a long one needs many. */
bool gir_spend_on_text(struct gir_elaborator *e, const struct gir_node *node, const char *text);

/* False, and the run is stopped, if the graph has reached a limit or memory has run out. */
bool gir_check_graph(struct gir_elaborator *e, const struct gir_node *node);

/* Zeroed memory for a value. NULL once the run has been stopped. */
void *gir_allocate(struct gir_elaborator *e, const struct gir_node *node, size_t size_bytes);

/* Entering returns the frame to go back to. */
struct gir_frame gir_enter_frame(struct gir_elaborator *e, const struct ir_source *source);
void gir_leave_frame(struct gir_elaborator *e, const struct gir_frame *outer);
void gir_bind(struct gir_elaborator *e, struct gir_symbol *symbol, struct gir_value value);
struct gir_value gir_look_up(struct gir_elaborator *e, const struct gir_node *name);

/* param.c */
struct gir_value gir_param_value(struct gir_elaborator *e, struct gir_param *param,
                                 const struct gir_node *use);

/* expression.c. gir_evaluate gives exactly one value; the other may give none, or several. */
struct gir_value gir_evaluate(struct gir_elaborator *e, const struct gir_node *node);
struct gir_value gir_evaluate_results(struct gir_elaborator *e, const struct gir_node *node);
struct gir_argument gir_evaluate_argument(struct gir_elaborator *e, const struct gir_node *node);

/* Evaluates siblings into a list, or into several values, splicing in those that give several. */
struct gir_value gir_evaluate_all(struct gir_elaborator *e, const struct gir_node *first,
                                  enum gir_value_kind kind);

/* infix.c */
struct gir_value gir_evaluate_chain(struct gir_elaborator *e, const struct gir_node *chain);

/* statement.c. gir_assign checks the binding's type, and names an op whose id is `first_new` or
 * above after it. */
void gir_run_block(struct gir_elaborator *e, const struct gir_node *block);
void gir_assign(struct gir_elaborator *e, const struct gir_node *binding, struct gir_value value,
                uint32_t first_new);

/* emit.c: making ops and regions. */
struct gir_value gir_emit(struct gir_elaborator *e, const struct gir_node *node,
                          enum ir_opcode opcode, struct ir_op *const *operands, int operand_count,
                          const union ir_attrs *attrs);
struct ir_region *gir_add_region(struct gir_elaborator *e, enum ir_region_kind kind,
                                 const char *name);

/* value.c. Each is false, after "expected ... for WHAT, found ...", if the value will not do. */
bool gir_expect(struct gir_elaborator *e, struct gir_argument given, enum gir_value_kind kind,
                const char *what);
bool gir_expect_whole(struct gir_elaborator *e, struct gir_argument given, const char *what,
                      int64_t *out);
bool gir_expect_ints(struct gir_elaborator *e, struct gir_argument given, const char *what,
                     struct ir_ints *out);
bool gir_expect_type(struct gir_elaborator *e, struct gir_argument given, const char *what,
                     struct ir_type *out);

/* Gives each op of the finished graph its place, and checks the places that the source chose. */
void gir_place(struct gir_elaborator *e);

#endif
