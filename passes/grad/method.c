/* How each op is differentiated. */
#include "ir/op_labels.h"
#include "passes/common/expand.h"
#include "passes/grad/rules.h"

#define RULE(function) ((struct grad_method){.rule = (function)})
#define EXPANSION(function) ((struct grad_method){.expansion = (function)})

struct grad_method grad_method_for(enum ir_opcode opcode)
{
    // clang-format off
    switch (opcode) {
    case IR_EVERY_ELEMENTWISE_OP:         return RULE(grad_of_elementwise);
    case IR_SOFTMAX: case IR_LOG_SOFTMAX: return RULE(grad_of_softmax);
    case IR_RMS_NORM: case IR_LAYER_NORM: return RULE(grad_of_norm);
    case IR_CUMSUM:                       return RULE(grad_of_cumsum);
    case IR_MATMUL: case IR_LINEAR:       return RULE(grad_of_matmul);
    case IR_CONV: case IR_CONV_TRANSPOSE: return RULE(grad_of_conv);
    case IR_RESHAPE:                      return RULE(grad_of_reshape);
    case IR_TRANSPOSE:                    return RULE(grad_of_transpose);
    case IR_TILE:                         return RULE(grad_of_tile);
    case IR_PAD:                          return RULE(grad_of_pad);
    case IR_SLICE: case IR_PART:          return RULE(grad_of_slice);
    case IR_CONCAT: case IR_JOIN:         return RULE(grad_of_concat);
    case IR_REDUCE_SUM: case IR_REDUCE_MEAN: case IR_REDUCE_MAX: case IR_REDUCE_MIN:
    case IR_REDUCE_PROD:
        return RULE(grad_of_reduce);
    case IR_GATHER: case IR_GATHER_ALONG_AXIS: case IR_GATHER_ND:
        return RULE(grad_of_gather);
    case IR_SCATTER: case IR_SCATTER_ADD: case IR_SCATTER_ALONG_AXIS: case IR_SCATTER_ND:
        return RULE(grad_of_scatter);

    /* Attention's probabilities would be the largest of all the values to keep. */
    case IR_SDPA:                             return EXPANSION(pass_expand_sdpa);
    case IR_CONV3D: case IR_CONV3D_TRANSPOSE: return EXPANSION(grad_expand_conv3d);
    case IR_LSTM: case IR_GRU: case IR_RNN:   return EXPANSION(grad_expand_recurrent);
    case IR_MAX_POOL:                         return EXPANSION(grad_expand_max_pool);
    case IR_GRID_SAMPLE:                      return EXPANSION(grad_expand_grid_sample);
    case IR_BATCH_NORM: case IR_GROUP_NORM: case IR_INSTANCE_NORM:
        return EXPANSION(grad_expand_channel_norm);
    case IR_AVG_POOL: case IR_RESIZE: case IR_STRIDED_SLICE: case IR_PAD_BORDER:
        return EXPANSION(grad_expand_separable);

    case IR_INPUT: case IR_WEIGHT: case IR_CONST: case IR_OUTPUT: case IR_RANGE:
    case IR_ARGMAX: case IR_ARGMIN: case IR_ARG_TOP_K: case IR_ARGMAX_POOL:
    case IR_PORT_IN: case IR_PORT_OUT: case IR_EVERY_COMPRESSION_OP:
        break;
    }
    // clang-format on
    return (struct grad_method){0};
}
