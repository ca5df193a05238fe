/* Tells a caller which tensors a graph needs. */
#include "compiler/driver/driver.h"

_Static_assert(ANEC_MAX_RANK == IR_MAX_RANK && (int)ANEC_INIT_NORMAL == IR_INIT_NORMAL,
               "the public header repeats these");

static struct anec_source describe(const struct ir_op *op)
{
    struct anec_source source = {.is_weight = op->opcode == IR_WEIGHT, .rank = op->type->rank};
    memcpy(source.dims, op->type->dims, sizeof source.dims);
    if (source.is_weight) {
        source.name = op->attrs->weight.name;
        source.init = (enum anec_init)op->attrs->weight.init;
        source.deviation = op->attrs->weight.deviation;
    } else {
        source.name = op->attrs->input.name;
    }
    return source;
}

bool anec_visit_sources(const struct anec_model *model, anec_source_visitor *visit, void *user)
{
    if (!model || !driver_given(model->compiler, visit))
        return false;
    ir_for_each_op (op, model->graph->sources) {
        if (op->opcode != IR_INPUT && op->opcode != IR_WEIGHT)
            continue;
        struct anec_source source = describe(op);
        if (!visit(user, &source))
            return false;
    }
    return true;
}
