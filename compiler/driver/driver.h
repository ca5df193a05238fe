/* What stands behind the handles of anec.h. */
#ifndef COMPILER_DRIVER_DRIVER_H
#define COMPILER_DRIVER_DRIVER_H

#include "compiler/anec.h"
#include "compiler/frontend/gir/gir.h"
#include "ir/format/safetensors.h"
#include "passes/pipeline.h"

struct anec_compiler {
    anec_handler *handler;
    void *user;
    struct ir_diags diags;
    struct ir_target target;
    bool all_targets;
    const char *graph;
    IR_VEC(struct gir_named_text) defines, imports, aliases;
    IR_VEC(const char *) weight_paths, weight_inputs;
    IR_VEC(const struct pass *) passes, disabled_passes;
    bool passes_chosen, unoptimized, verify_each, verify_numerics;
    struct ir_arena strings;
};

struct anec_model {
    struct anec_compiler *compiler;
    struct ir_graph *graph;
    struct ir_checkpoint weights;
    bool has_weights, prepared;
    bool is_foreign;     /* From MIL, some of whose blob files may be absent. */
    struct ir_text text; /* The last that anec_print gave. */
};

/* Each reports an error that has no place in a file, and returns false. */
bool driver_fail(struct anec_compiler *compiler, const char *format, ...) IR_PRINTF(2, 3);
bool driver_out_of_memory(struct anec_compiler *compiler);

/* Runs pass_prepare_for_emission, unless that has been done. */
bool driver_prepare(struct anec_model *model);

#endif
