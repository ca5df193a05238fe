/* The compiler, set up for one model. */
#ifndef TOOLS_LM_MODEL_COMPILER_H
#define TOOLS_LM_MODEL_COMPILER_H

#include "compiler/anec.h"
#include "tools/lm/model/model.h"

/* Has the model's params, and serves `import` with the .gir files that are built into the program;
 * "family.gir" stands for the model's family. With `with_weights` it has the checkpoint too.
 *
 * Keeps `err`: whenever a call on the compiler fails, its first error is there. NULL on failure. */
struct anec_compiler *lm_compiler_create(const struct lm_model *model, bool with_weights,
                                         struct ir_error *err);

bool lm_define_number(struct anec_compiler *compiler, const char *name, double value);

/* Gives a param one value for each size of the artifact, as --sizes does. */
bool lm_define_sizes(struct anec_compiler *compiler, const char *name, const int64_t *values,
                     size_t count);

/* For artifacts that only `cpu` will run. The engine's limits would have a long axis cut into
 * tiles, which are copied, and which hide attention from the planner. */
bool lm_lift_size_limits(struct anec_compiler *compiler);

/* The same for the engine's rules on the forms of ops, which would hide attention too. These change
 * no weight, so the artifact can share its blobs with the engine's. */
bool lm_lift_form_rules(struct anec_compiler *compiler);

/* Loads a graph of a built-in file, such as "inference.gir", and runs the passes. NULL on failure.
 */
struct anec_model *lm_compile_graph(struct anec_compiler *compiler, const char *file,
                                    const char *graph);

/* The same without the passes. */
struct anec_model *lm_load_graph(struct anec_compiler *compiler, const char *file,
                                 const char *graph);

#endif
