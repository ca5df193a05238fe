/* The artifact as an output form. */
#include "compiler/output/artifact/artifact.h"
#include "compiler/output/form.h"
#include "passes/pass.h"

#include <stdlib.h>

static bool write_models(const struct output_model *models, size_t count,
                         const struct output_options *options)
{
    struct artifact_model *parts = calloc(count, sizeof *parts);
    bool ok = parts && !models->size;
    if (!ok)
        ir_report(options->diags, IR_ERROR, (struct ir_loc){0},
                  parts ? "an artifact holds one size" : "out of memory");
    for (size_t i = 0; ok && i < count; i++)
        parts[i] = (struct artifact_model){models[i].graph, models[i].path};
    ok = ok && artifact_write(parts, count,
                              &(struct artifact_options){options->target, options->weights,
                                                         options->partial_weights,
                                                         .diags = options->diags});
    free(parts);
    return ok;
}

static const struct pass *const finish[] = {&pass_dce, &pass_assign_ports};

const struct output_form output_artifact = {
    .suffix = ".mil",
    .route = IR_ROUTE_PRIVATE,
    .pipeline = &pass_standard_pipeline,
    .finish = &(const struct pass_list){finish, IR_COUNT_OF(finish)},
    .write = write_models,
};
