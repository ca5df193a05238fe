/* A fused loop runs fused maps and folds over a shape, one tile at a time, so that the values
 * between them never leave the cache. The tiles may come from a product, whose epilogue it then is.
 */
#ifndef RUNTIME_CPU_FUSED_LOOP_H
#define RUNTIME_CPU_FUSED_LOOP_H

#include "runtime/cpu/conv.h"
#include "runtime/cpu/node.h"

enum {
    CPU_FUSED_LOOP_NODES = 64,
    CPU_FUSED_LOOP_INSTRUCTIONS =
        5 * CPU_FUSED_LOOP_NODES + 2, /* Three loads, a map and a store each. */
};

enum cpu_action { CPU_LOAD, CPU_STORE, CPU_TAKE_PRODUCT, CPU_MAP, CPU_FOLD };

struct cpu_instruction {
    enum cpu_action action;
    enum cpu_function function;
    struct cpu_view *view; /* To load or store, with the fused loop's axes. */
    int16_t operands[3];   /* Earlier instructions. Spare places repeat the first. */
    int16_t slot;          /* The scratch tile that takes the result, */
    bool one_row, splat;   /* and the result's form. */
    bool in_place;         /* A map may write where the next instruction would store its result. */
};

struct cpu_fused_loop {
    struct cpu_shape dims;
    int fold_axis; /* CPU_ROWS, CPU_COLS or CPU_NONE. A tile spans all of it. */
    int64_t tile_rows, tile_cols;
    int slot_count;
    bool has_product;
    struct cpu_view factors[2];
    const struct cpu_windows *windows;
    int instruction_count;
    struct cpu_instruction instructions[];
};

/* Nodes that are computed together. */
struct cpu_group {
    int64_t number; /* Counts down to the last group to run. */
    struct cpu_group *next;
    struct cpu_shape domain; /* What is swept: the shape of its nodes before any fold. */
    int axis;                /* Of its folds, or CPU_NONE. */
    int node_count;
    struct cpu_member {
        struct cpu_node *node;
        struct cpu_member *next;
    } * members;              /* In the order of computing. */
    struct cpu_node *product; /* Whose epilogue the members are, or NULL. */
};

/* Whether a group of maps can work on the tiles of this product, which only they read. */
bool cpu_fused_loop_can_follow(const struct cpu_group *group, const struct cpu_node *product);

/* Both return NULL when memory runs out. */
struct cpu_fused_loop *cpu_fused_loop_of_group(struct ir_arena *arena,
                                               const struct cpu_group *group);
struct cpu_fused_loop *cpu_fused_loop_of_copy(struct ir_arena *arena, struct cpu_view to,
                                              struct cpu_view from);

/* False when memory runs out. */
bool cpu_fused_loop_reserve(struct cpu_machine *machine, const struct cpu_fused_loop *loop);
void cpu_fused_loop_run(const struct cpu_fused_loop *loop, const struct cpu_frame *frame);

#endif
