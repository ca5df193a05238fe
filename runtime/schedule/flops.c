/* Counts the arithmetic in a model, for those who measure it. */
#include "ir/eval/flops.h"
#include "runtime/load/import.h"
#include "runtime/schedule/model.h"

static bool add_flops(const struct rt_launch *launch, double *flops, struct ir_error *err)
{
    struct rt_source source = rt_launch_source(launch, &launch->revision);
    struct mil_import import;
    if (!rt_import(&source, &import, err))
        return false;
    ir_for_each_op (op, import.body)
        *flops += ir_op_flops(op);
    ir_graph_destroy(import.graph);
    return true;
}

enum anert_status rt_model_flops(const struct rt_model *model, double *out_flops,
                                 struct ir_error *err)
{
    if (!rt_check_given(out_flops, "the place for the count", err))
        return ANERT_INVALID;
    bool ok = true;
    *out_flops = 0;
    for (size_t i = 0; ok && i < model->launch_count; i++)
        ok = model->launches[i].source.host || add_flops(&model->launches[i], out_flops, err);
    return rt_invalid_unless(ok);
}
