/* lstm, gru and rnn. What the input adds to the gates is one product for all the steps. The node
 * then does each step's product with the state, and its gates, in vectors. */
#ifndef RUNTIME_CPU_RECURRENT_H
#define RUNTIME_CPU_RECURRENT_H

#include "runtime/cpu/build.h"
#include "runtime/cpu/machine.h"

/* One with lengths, a peephole or a clip is left to the evaluator. */
struct cpu_view cpu_lower_recurrent(struct cpu_builder *b, const struct ir_op *op);

/* False when memory runs out. */
bool cpu_recurrent_reserve(struct cpu_machine *machine, const struct cpu_node *node);
void cpu_recurrent_run(struct cpu_node *node, const struct cpu_frame *frame);

#endif
