/* The graph: SSA ops in regions, in the order in which they run.
 *
 *   sources   inputs, weights and constants
 *   derived   ops on weights and constants alone, worked out when weights are bound
 *   ...       kernels, host blocks, and the glue between them
 *   outputs   one `output` op for each tensor that the caller receives
 *
 * Every op has one result, so an op is also the value that it defines. Only this module edits
 * the links between ops. A graph owns its ops, types, attributes and names. */
#ifndef IR_GRAPH_H
#define IR_GRAPH_H

#include "ir/diag/diag.h"
#include "ir/op.h"
#include "ir/support/map.h"

enum ir_region_kind {
    IR_REGION_SOURCES,
    IR_REGION_DERIVED,
    IR_REGION_KERNEL,
    IR_REGION_HOST,
    IR_REGION_GLUE,
    IR_REGION_OUTPUTS,
};

struct ir_region {
    enum ir_region_kind kind;
    uint32_t id;      /* Below the graph's region_id_limit; says nothing about order. */
    const char *name; /* Of a kernel or host block; need not be unique. */
    bool loose;       /* The source left the place of these ops to the compiler. */
    struct ir_loc loc;
    struct ir_region *prev, *next;
    struct ir_op *first, *last;
};

struct ir_use {
    struct ir_op *value, *user;
    struct ir_use *next, **link; /* In the value's list of uses. */
};

struct ir_op {
    enum ir_opcode opcode;
    uint32_t id; /* Below the graph's op_id_limit: an index for tables kept on the side. */
    int operand_count;
    const struct ir_type *type;  /* Interned: within a graph, equal types are one pointer. */
    const union ir_attrs *attrs; /* Interned too, and NULL for an op that has none. */
    const char *name;            /* What the source called it, or NULL. Need not be unique. */
    struct ir_loc loc;
    struct ir_region *region; /* NULL once erased. */
    struct ir_op *prev, *next;
    struct ir_use *uses;
    struct ir_use operands[];
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): each row adds one to a sum. */
#define OP(...) +1
enum {
    IR_OPCODE_COUNT = 0
#include "ir/ops.def"
};
#undef OP

/* Of all the ops that a graph has ever had, so that a pass can tell at once that it has no work. */
struct ir_census {
    bool opcodes[IR_OPCODE_COUNT];
    bool dtypes[IR_BOOL + 1];
    int highest_rank;
    int64_t longest_axis;
};

struct ir_graph {
    const char *name;
    const char *weights_path; /* From a `weights "FILE"` line, made absolute; or NULL. */
    const void *description;  /* Of the package that it was read from, or NULL. In the arena. */
    size_t description_bytes;
    struct ir_loc loc;
    struct ir_region *sources, *derived, *outputs;
    /* Stands in for a value that could not be built: a scalar that is in no region. */
    struct ir_op *poison;
    uint32_t op_id_limit, region_id_limit;
    struct ir_census census;
    struct ir_arena arena; /* `arena.failed` means that the graph is incomplete. */
    struct ir_map interned, attrs;
    union ir_attrs *spare_attrs;
    size_t spare_attr_count;
};

/* These declare the name that they are given, which cannot stand in parentheses. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define ir_for_each_region(region, graph) \
    for (struct ir_region *region = (graph)->sources; region; region = region->next)

/* The body may erase or move `op` itself, and ops put just after it are not visited. */
#define ir_for_each_op(op, in)                       \
    for (struct ir_op *op = (in)->first, *op##_next; \
         ir_walk_reaches(op, 1) && (op##_next = op->next, true); op = op##_next)

#define ir_for_each_op_reverse(op, in)              \
    for (struct ir_op *op = (in)->last, *op##_prev; \
         ir_walk_reaches(op, -1) && (op##_prev = op->prev, true); op = op##_prev)

/* The body may point `use` at another value. */
#define ir_for_each_use(use, of)                                                              \
    for (struct ir_use *use = (of)->uses, *use##_next; use && (use##_next = use->next, true); \
         use = use##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* NULL when memory runs out. Locations borrow their sources, which must outlive the graph. */
struct ir_graph *ir_graph_create(const char *name);
void ir_graph_destroy(struct ir_graph *graph);

/* Why `arena.failed` is set: the graph has reached a limit of ir/limits.h, or memory ran out. */
struct ir_spelling ir_graph_failure(const struct ir_graph *graph);

/* The graph's one copy of these bytes, followed by a zero byte. NULL when memory runs out. */
const void *ir_intern(struct ir_graph *graph, const void *bytes, size_t size_bytes);

/* Adds an empty kernel, host block or glue region. NULL when memory runs out. */
struct ir_region *ir_region_create(struct ir_graph *graph, enum ir_region_kind kind,
                                   const char *name, struct ir_region *before);

/* Unlinks an empty kernel, host block or glue region. Its `next` stays valid. */
void ir_region_erase(struct ir_region *region);

/* Makes an op that is in no region yet, with no checks; ir/build.h is the usual way. */
struct ir_op *ir_op_create(struct ir_graph *graph, enum ir_opcode opcode,
                           struct ir_op *const *operands, int operand_count,
                           const union ir_attrs *attrs, const struct ir_type *type);

/* Gives an op other attributes, which must leave its type as it is. */
void ir_op_amend(struct ir_graph *graph, struct ir_op *op, const union ir_attrs *attrs);

/* Puts an op in `region` ahead of `before`, or last if that is NULL. */
void ir_op_move(struct ir_op *op, struct ir_region *region, struct ir_op *before);

/* Unlinks an op that has no uses. */
void ir_op_erase(struct ir_op *op);

void ir_use_set(struct ir_use *use, struct ir_op *value);

/* Moves every use of `old` to `replacement`, which also takes its name if it has none. */
void ir_replace(struct ir_op *old, struct ir_op *replacement);

/* NULL for an operand that was left out. */
static inline struct ir_op *ir_operand(const struct ir_op *op, int index)
{
    return index < op->operand_count ? op->operands[index].value : NULL;
}

/* The value itself if that op defines it, else NULL. Takes NULL, so matches can be chained. */
static inline struct ir_op *ir_defined_by(struct ir_op *value, enum ir_opcode opcode)
{
    return value && value->opcode == opcode ? value : NULL;
}

static inline bool ir_has_one_use(const struct ir_op *value)
{
    return value->uses && !value->uses->next;
}

static inline bool ir_region_is_program(const struct ir_region *region)
{
    return region->kind == IR_REGION_KERNEL || region->kind == IR_REGION_HOST;
}

/* Whether a value is known before any run: a constant, a weight, or derived from those. */
static inline bool ir_is_static(const struct ir_op *value)
{
    return value->opcode == IR_CONST || value->opcode == IR_WEIGHT ||
           (value->region && value->region->kind == IR_REGION_DERIVED);
}

/* Whether a value is a constant whose elements are all equal, and if so to what. */
bool ir_is_splat(const struct ir_op *value, double *out_number);

#endif
