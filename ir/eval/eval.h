/* The evaluator: what each op means, in reference arithmetic or in a model of the engine's. */
#ifndef IR_EVAL_EVAL_H
#define IR_EVAL_EVAL_H

#include "ir/eval/tensor.h"
#include "ir/graph.h"
#include "ir/support/pool.h"

/* Zeroed, or NULL, this is reference arithmetic: every float is an fp32 whatever its type, long
 * sums are wider still, and only `cast` and the port ops round to fp16. i32 arithmetic wraps. */
struct ir_arithmetic {
    bool exact_ports; /* Port ops, too, leave floats as they are. */

    /* Every float result is an fp16, never NaN or -0, and a matmul or conv gives infinity once a
     * result or a partial sum reaches 32768. The rest says how chips differ. */
    bool engine;
    bool ties_away;       /* From zero, instead of to even. */
    bool flush_denormals; /* In the operands and results of matmul and conv. */
    bool slice_overflows; /* Beyond 4094, in a slice that starts inside the last axis. */
};

/* Evaluates one op on a tensor for each operand. It reads only the op's opcode, attributes, type
 * and operand count, so the op need not be in a graph. The caller releases `out`, whose storage
 * can be any, and which may be a view of an operand or of a constant's data. Fails for `input`,
 * for `weight`, for an id out of range, for an i32 divisor of 0, and for want of memory. */
bool ir_eval_op(const struct ir_op *op, const struct ir_tensor *operands,
                const struct ir_arithmetic *arithmetic, struct ir_tensor *out,
                struct ir_error *err);

/* The same in reference arithmetic, with the work of large ops shared among a pool's threads. The
 * result goes to the elements of `into`, which no operand may share. */
bool ir_eval_op_on(struct ir_pool *pool, const struct ir_op *op, const struct ir_tensor *operands,
                   const struct ir_tensor *into, struct ir_error *err);

struct ir_evaluation {
    /* `engine` holds for the ops that compute in kernels; all others use reference arithmetic. */
    struct ir_arithmetic arithmetic;
    /* Gives the value of an `input` or `weight`, just before its first use. The evaluator
     * releases it. */
    bool (*source)(void *user, const struct ir_op *op, struct ir_tensor *out, struct ir_error *err);
    /* Sees every value that is worked out, `output` ops among them. The tensors last until it
     * returns; ir_tensor_share keeps one. Returning false stops the run. */
    bool (*observe)(void *user, const struct ir_op *op, const struct ir_tensor *operands,
                    const struct ir_tensor *value, struct ir_error *err);
    void *user;
    /* May put another tensor in a value's place before anything reads it. Optional, like the two
     * above. */
    bool (*alter)(void *user, const struct ir_op *op, struct ir_tensor *value,
                  struct ir_error *err);
    bool mixed; /* Only ops that give f16 from no f32 are the engine's, as under Core ML. */
};

/* Runs the graph in order, and frees each value after its last use. Sources and derived weights
 * are worked out only when they are needed. */
bool ir_eval_graph(const struct ir_graph *graph, const struct ir_evaluation *evaluation,
                   struct ir_error *err);

#endif
