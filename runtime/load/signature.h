/* Gives a function from Core ML the kind of signature that every back end takes: tensors of static
 * shapes, in and out. */
#ifndef RUNTIME_LOAD_SIGNATURE_H
#define RUNTIME_LOAD_SIGNATURE_H

#include "ir/mil/tree.h"
#include "runtime/anert.h"

/* A flexible input takes the shape of its name among `shapes`, or else its default. */
bool rt_fix_shapes(struct mil_program *program, struct mil_function *function,
                   const struct anert_shape *shapes, size_t shape_count, struct ir_error *err);

/* The indices of the inputs whose next values are the function's last `count` results. */
struct rt_states {
    size_t *inputs, count;
};

/* Makes each state a plain input, and adds a result for each that is written. */
bool rt_expose_states(struct mil_program *program, struct mil_function *function,
                      struct rt_states *out, struct ir_error *err);

#endif
