/* The planner's own graph. Its few kinds of node compute; all that only rearranges elements is a
 * view, which costs nothing.
 *
 * Every shape has CPU_RANK axes, with 1s in front. An axis of size 1 has stride 0, so a view
 * broadcasts as it stands. The last two axes are a matrix, and the others number a batch. */
#ifndef RUNTIME_CPU_NODE_H
#define RUNTIME_CPU_NODE_H

#include "runtime/cpu/kernels/kernels.h"

enum { CPU_RANK = IR_MAX_RANK, CPU_ROWS = CPU_RANK - 2, CPU_COLS = CPU_RANK - 1, CPU_NONE = -1 };

struct cpu_shape {
    int64_t at[CPU_RANK];
};

struct cpu_view {
    struct cpu_node *node;
    int64_t offset;
    struct cpu_shape dims, strides;
};

enum cpu_node_kind {
    CPU_NODE_SOURCE,    /* An input port, a weight or a constant. */
    CPU_NODE_MAP,       /* `function` of up to three inputs, element by element. */
    CPU_NODE_FOLD,      /* Its input, reduced along `axis` by `function`. */
    CPU_NODE_PRODUCT,   /* Of two batches of matrices; its own shape is any of the right size. */
    CPU_NODE_ATTENTION, /* softmax(q k * scale + mask) v; see attention.h. */
    CPU_NODE_CONCAT,    /* Along `axis`. */
    CPU_NODE_GATHER,    /* Of a table [outer, entries, inner] by ids [count]. */
    CPU_NODE_SCATTER,   /* The same two, and updates [outer, count, inner] to add. */
    CPU_NODE_RECURRENT, /* `op`; see recurrent.h. */
    CPU_NODE_EXPAND,    /* Of a compressed weight; see expand.h. */
    CPU_NODE_OP,        /* `op`, of dense inputs; see whole_op.h. */
};

/* A node's elements are dense: fp32 or i32, unless they lie in a port or are constant. */
struct cpu_node {
    enum cpu_node_kind kind;
    enum cpu_function function;
    enum ir_dtype dtype;
    bool is_number; /* A constant float, which is stored CPU_LANES times over. */
    /* Where it lies: in the port, or else at `constant`, or else among the program's values. */
    int port;
    const void *constant;
    int64_t offset_floats;
    struct cpu_stored *stored; /* Of a compressed weight, which has no elements to read. */

    struct cpu_shape dims;
    /* A map of what a fold gave has the fold's `axis` and `extent` too, so they can be fused. */
    int axis;
    int64_t extent;
    float scale;     /* Of attention's scores. */
    bool transposed; /* Attention's result. */
    const struct cpu_whole_op *op;
    bool is_image; /* See layout.h. */
    /* Of a conv or a pool. The product's first input then has their shape, and the image's strides.
     */
    const struct cpu_windows *windows;
    struct cpu_node *previous;

    /* For fuse.c: the group that computes it, and the first and last groups that read it. */
    struct cpu_group *group, *first_reader, *last_reader;
    bool rearranged; /* The first reader needs it in memory. */
    /* For place.c. */
    bool placed;
    int64_t pending_uses;

    int input_count;
    struct cpu_view inputs[];
};

/* A list of sizes as a shape: CPU_SHAPE(rows, cols). */
#define CPU_SHAPE(...) \
    cpu_shape_from((int64_t[]){__VA_ARGS__}, (int)IR_COUNT_OF(((int64_t[]){__VA_ARGS__})))

struct cpu_shape cpu_shape_from(const int64_t *sizes, int count);
int64_t cpu_shape_span(const struct cpu_shape *shape, int first, int end); /* Product of sizes. */
bool cpu_shape_equal(const struct cpu_shape *a, const struct cpu_shape *b);

static inline int64_t cpu_shape_count(const struct cpu_shape *shape)
{
    return cpu_shape_span(shape, 0, CPU_RANK);
}

static inline bool cpu_is_zero(const struct cpu_node *node)
{
    return node->is_number && *(const float *)node->constant == 0;
}

/* All of a node, in its own shape. */
struct cpu_view cpu_view_of(struct cpu_node *node);

bool cpu_view_equal(const struct cpu_view *a, const struct cpu_view *b);

/* Whether each index of the view, broadcast or not, leads to the same index of its node. */
bool cpu_view_is_plain(const struct cpu_view *view);

/* Sets one axis, and keeps the rule about size 1. */
void cpu_view_set_axis(struct cpu_view *view, int axis, int64_t size, int64_t stride);

struct cpu_view cpu_view_slice(struct cpu_view view, int axis, int64_t start, int64_t size);
struct cpu_view cpu_view_permute(struct cpu_view view, const int order[CPU_RANK]);
struct cpu_view cpu_view_transposed(struct cpu_view view); /* Swaps the last two axes. */

/* False, with the view unchanged, where no strides can give that shape. */
bool cpu_view_reshape(struct cpu_view *view, struct cpu_shape dims);

/* Where nodes lie during one run. */
struct cpu_frame {
    struct cpu_machine *machine;
    void *const *ports;
};

/* One matrix of a view, whose batch axes are numbered in row-major order. */
struct cpu_matrix cpu_view_matrix(const struct cpu_view *view, const struct cpu_frame *frame,
                                  int64_t batch);

#endif
