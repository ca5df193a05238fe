/* Tensors with no elements, which the IR lacks, in the many ops that make nothing of nothing.
 *
 * The node is imported on a stand-in that has a large prime for each size of 0. Wherever a result
 * has a multiple of that prime, its true size is 0. The ops that were built are then unused. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"

enum { PRIME = 4099 };

struct ir_op *onnx_stand_in(struct onnx_node *n, const struct onnx_value *empty)
{
    struct ir_ints shape = ir_shape_of(&empty->type);
    for (int i = 0; i < shape.count; i++)
        shape.at[i] = shape.at[i] ? shape.at[i] : PRIME;
    n->empty = empty;
    return onnx_checked(n, ir_filled(n->b, empty->type.dtype, shape, 0));
}

void onnx_empty_results(struct onnx_node *n)
{
    for (int i = 0; i < n->output_count; i++) {
        if (!n->outputs[i] || !onnx_wants(n, i))
            continue;
        struct ir_type type = n->outputs[i]->type;
        for (int axis = 0; axis < type.rank; axis++)
            type.dims[axis] = type.dims[axis] % PRIME ? type.dims[axis] : 0;
        if (n->outputs[i]->kind != ONNX_TENSOR || ir_type_count(&type) > 0)
            onnx_refuse(n, "a tensor with no elements, %s, is not supported here",
                        ir_spell_type(&n->empty->type).text);
        n->outputs[i] = onnx_zeros(n, n->outputs[i]->element, onnx_shape_of(&type));
    }
}
