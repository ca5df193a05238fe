/* What a pass is given, and the walker that most passes are written on. */
#ifndef PASSES_COMMON_PASS_H
#define PASSES_COMMON_PASS_H

#include "ir/build.h"
#include "ir/support/vec.h"
#include "passes/common/options.h"

struct pass_context {
    const struct pass *pass;
    const struct pass_options *options;
    const struct ir_target *target;
    struct ir_graph *graph;
    struct ir_builder *b;
    bool changed;
    uint32_t first_new_id;   /* Ops from this id on were built by this pass. */
    struct ir_arena scratch; /* Freed when the pass ends. */
    struct pass_table {
        void **items;
        size_t capacity;
    } notes, piece_starts;
    IR_VEC(struct ir_op *) dying;
    bool *weight_inputs; /* By op id, below first_new_id. Made on demand. */
};

void pass_context_fini(struct pass_context *cx);

typedef struct ir_op *pass_rewriter(struct pass_context *cx, struct ir_op *op);

/* Offers `rewrite` each op of a region in order, with the builder ahead of it. If it returns a
 * value, that replaces the op, and the ops that it built there are offered in their turn. */
void pass_rewrite_region(struct pass_context *cx, struct ir_region *region, pass_rewriter *rewrite);

/* The same for the derived weights, every program and the glue. */
void pass_rewrite(struct pass_context *cx, pass_rewriter *rewrite);

/* Moves the uses of `old` to `replacement`. Erases `old`, and all that only it read. */
void pass_replace(struct pass_context *cx, struct ir_op *old, struct ir_op *replacement);
void pass_erase(struct pass_context *cx, struct ir_op *op);

/* A pass may keep one pointer about each op, by its id. Unset entries are NULL. */
void *pass_table_get(const struct pass_table *table, const struct ir_op *op);
void pass_table_set(struct pass_context *cx, struct pass_table *table, const struct ir_op *op,
                    void *item);

/* Zeroed scratch memory. NULL fails the pass, which has only to stop. */
void *pass_alloc(struct pass_context *cx, size_t count, size_t item_bytes);
struct ir_op **pass_alloc_ops(struct pass_context *cx, size_t count);

/* Marks the graph as incomplete, and returns its poison value. */
struct ir_op *pass_out_of_memory(struct pass_context *cx);

/* Says what was done, or why not, if the user asked for remarks. */
void pass_remark(struct pass_context *cx, struct ir_loc loc, const char *format, ...)
    IR_PRINTF(3, 4);

static inline bool pass_obeys(const struct pass_context *cx, enum ir_rule rule)
{
    return ir_target_obeys(cx->target, rule);
}

static inline bool pass_in_kernel(const struct ir_op *op)
{
    return op->region->kind == IR_REGION_KERNEL;
}

/* An operand if `opcode` defines it in the op's own region, else NULL. Takes NULL. */
static inline struct ir_op *pass_inner(const struct ir_op *op, int index, enum ir_opcode opcode)
{
    struct ir_op *inner = op ? ir_defined_by(ir_operand(op, index), opcode) : NULL;
    return inner && inner->region == op->region ? inner : NULL;
}

/* A program that has its ports has been through the pipeline, and is not optimised again. */
static inline bool pass_has_ports(const struct ir_region *region)
{
    return region->last && region->last->opcode == IR_PORT_OUT;
}

bool pass_feeds_port(const struct ir_op *op);

#endif
