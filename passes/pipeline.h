/* The passes by name, the standard order, and the manager that runs a list of them. */
#ifndef PASSES_PIPELINE_H
#define PASSES_PIPELINE_H

#include "passes/common/options.h"

struct pass_list {
    const struct pass *const *passes;
    size_t count;
};

extern const struct pass_list pass_registry; /* Each pass once, by name. */

/* An output form picks one of these. Both optimise and legalise, and name some passes more than
 * once. The standard one then shapes the ports as the private routes want them. The other makes no
 * port, so that values cross a program's edge in the types and shapes that the source gave. */
extern const struct pass_list pass_standard_pipeline, pass_portless_pipeline;

/* NULL when there is none of that name. */
const struct pass *pass_find(const char *name);

/* False after an error has been reported; the graph is then good only for destroying. */
bool pass_run(struct ir_graph *graph, struct pass_list list, const struct pass_options *options);

#endif
