/* --report: what each program of a graph costs, and an estimate of its time on each chip. */
#ifndef COMPILER_ANALYSIS_COST_H
#define COMPILER_ANALYSIS_COST_H

#include "ir/graph.h"
#include "ir/target/target.h"

/* Of the estimate, on the published timings that gave none of its constants. A test keeps it true.
 */
#define COST_MEDIAN_ERROR_PERCENT 28

struct cost {
    int64_t op_count, transpose_count;
    double flops;
    double weight_bytes, port_bytes;
    double stalled_bytes;      /* Weights that stream at half the rate. */
    double int8_savings_bytes; /* M1 is reported to expand such weights, and so saves none. */
    double activation_bytes;   /* Read and written between ops. */
    /* By generation: those of them that take time, and those whose op does not fit on the chip. */
    double streamed_bytes[IR_CHIP_M5 + 1], spilled_bytes[IR_CHIP_M5 + 1];
    const struct ir_op *largest; /* Of the values that exist only at run time; may be NULL. */
};

/* False when memory runs out. */
bool cost_of_program(const struct ir_region *program, struct cost *out);

/* For one call on a real chip, which `generic` is not. */
double cost_estimate_ms(const struct cost *cost, enum ir_chip chip);

/* Appends the report on a graph that is prepared for emission. Sets `out->failed` when memory
 * runs out. */
void cost_report(const struct ir_graph *graph, const struct ir_target *target, struct ir_text *out);

#endif
