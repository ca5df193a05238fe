/* A model's file does not say which of its tensors were learned. Exporters fold a range of
 * positions or a vector of epsilons into one too, and placement must see those values. */
#include "compiler/frontend/place/place.h"
#include "ir/build.h"
#include "ir/format/fp16_loss.h"

#include <stdlib.h>

enum { MAX_ELEMENTS = 1 << 22 };

static void make_constant(struct ir_builder *b, struct ir_op *weight, const struct ir_array *array)
{
    int64_t count = ir_type_count(weight->type);
    float *values = malloc((size_t)count * sizeof *values);
    struct ir_error ignored;
    b->graph->arena.failed |= !values;
    if (values && ir_array_read(array, 0, count, IR_STORE_F32, values, &ignored)) {
        b->loc = weight->loc;
        struct ir_op *constant = ir_constant(b, weight->type, values);
        if (constant != b->graph->poison)
            ir_replace(weight, constant);
    }
    free(values);
}

void place_reveal_constants(struct ir_graph *graph, const struct ir_checkpoint *weights,
                            struct ir_diags *diags)
{
    struct ir_builder b = {.graph = graph, .diags = diags, .region = graph->derived};
    ir_for_each_op (op, graph->sources) {
        if (op->opcode != IR_WEIGHT || op->type->dtype != IR_F32 ||
            ir_type_count(op->type) > MAX_ELEMENTS)
            continue;
        const struct ir_named_array *tensor = ir_checkpoint_find(weights, op->attrs->weight.name);
        if (tensor && ir_array_fits(&tensor->array, op->type) && ir_fp16_loss_of(&tensor->array))
            make_constant(&b, op, &tensor->array);
    }
}
