/* softmax(q k * scale + mask) v, a block of queries at a time, so that the scores stay in the
 * cache. Keys that the mask hides from the whole block are never read, nor are their values. */
#ifndef RUNTIME_CPU_ATTENTION_H
#define RUNTIME_CPU_ATTENTION_H

#include "runtime/cpu/machine.h"
#include "runtime/cpu/node.h"

/* The node's inputs, with the same batch axes. The last three are a part, and come several times
 * over for keys that lie in several places, such as a cache and the newest tokens. */
enum {
    CPU_QUERIES, /* [queries, size] */
    CPU_KEYS,    /* [size, keys] */
    CPU_VALUES,  /* [keys, value size] */
    CPU_MASK,    /* Broadcasts to [queries, keys]. */
    CPU_INPUTS_PER_PART = CPU_MASK,
};

/* As [queries, value size]. */
struct cpu_view cpu_attention_result(struct cpu_node *node);

/* False when memory runs out. */
bool cpu_attention_reserve(struct cpu_machine *machine, const struct cpu_node *node);
void cpu_attention_run(struct cpu_node *node, const struct cpu_frame *frame);

#endif
