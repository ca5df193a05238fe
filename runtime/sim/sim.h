/* A function that `sim` has loaded: its graph, and its own copy of the weights. */
#ifndef RUNTIME_SIM_SIM_H
#define RUNTIME_SIM_SIM_H

#include "ir/eval/eval.h"
#include "runtime/backend.h"

/* What the run needs to know of an op. */
struct sim_op {
    struct ir_tensor weight;
    size_t port;      /* Of an input or output. */
    size_t statement; /* That it came from. */
    bool is_result;   /* Of that statement, and not a step on the way to it. */
    float cliff;      /* Unless 0, the engine gives 0 for any result above this. */
};

struct sim_program {
    struct rt_program base;
    struct ir_graph *graph;
    struct sim_op *ops; /* By op id, in the graph's arena. */
    struct ir_arithmetic arithmetic;
    bool mixed; /* See struct rt_source. */
};

enum anert_status sim_run(struct rt_device *device, const struct rt_call *call,
                          const struct rt_listener *listener, struct ir_error *err);

/* Whether this op is where an infinity first appears, and if so, a message that says why. */
bool sim_find_overflow(const struct ir_op *op, const struct ir_tensor *operands,
                       const struct ir_tensor *value, struct ir_error *out_warning);

/* The same for a product on a chip that takes denormals for 0, where they are much of an operand.
 */
bool sim_find_flush(const struct ir_op *op, const struct ir_tensor *operands,
                    struct ir_error *out_warning);

#endif
