/* Labels for a switch that treats the elementwise ops, or all the others, alike:
 * `case IR_EVERY_ELEMENTWISE_OP:`. The C compiler names an op that is in neither list. */
#ifndef IR_OP_LABELS_H
#define IR_OP_LABELS_H

// clang-format off
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define IR_EVERY_ELEMENTWISE_OP \
    IR_ADD: case IR_SUB: case IR_MUL: case IR_DIV: case IR_POW: case IR_MAXIMUM: \
    case IR_MINIMUM: case IR_FLOOR_DIV: case IR_TRUNC_DIV: case IR_MOD: case IR_FMOD: \
    case IR_GREATER: case IR_LESS: case IR_EQUAL: case IR_SELECT: case IR_GREATER_EQUAL: \
    case IR_LESS_EQUAL: case IR_NOT_EQUAL: case IR_LOGICAL_AND: case IR_LOGICAL_OR: \
    case IR_LOGICAL_XOR: case IR_LOGICAL_NOT: case IR_NEG: case IR_ABS: case IR_EXP: \
    case IR_LOG: case IR_SQRT: case IR_RSQRT: case IR_TANH: case IR_SIGMOID: case IR_RELU: \
    case IR_SILU: case IR_ERF: case IR_GELU: case IR_CLIP: case IR_CAST: case IR_SIN: \
    case IR_COS: case IR_TAN: case IR_ASIN: case IR_ACOS: case IR_ATAN: case IR_SINH: \
    case IR_COSH: case IR_ASINH: case IR_ACOSH: case IR_ATANH: case IR_FLOOR: case IR_CEIL: \
    case IR_ROUND: case IR_SIGN: case IR_LEAKY_RELU: case IR_PRELU: case IR_ELU: \
    case IR_THRESHOLDED_RELU: case IR_SOFTPLUS: case IR_SOFTSIGN: case IR_HARD_SIGMOID: \
    case IR_HARD_SWISH

#define IR_EVERY_OTHER_OP \
    IR_INPUT: case IR_WEIGHT: case IR_CONST: case IR_OUTPUT: case IR_REDUCE_SUM: \
    case IR_REDUCE_MEAN: case IR_REDUCE_MAX: case IR_REDUCE_MIN: case IR_REDUCE_PROD: \
    case IR_LOG_SOFTMAX: case IR_SOFTMAX: case IR_RMS_NORM: case IR_LAYER_NORM: \
    case IR_BATCH_NORM: case IR_GROUP_NORM: case IR_INSTANCE_NORM: case IR_ARGMAX: \
    case IR_ARGMIN: case IR_ARG_TOP_K: case IR_CUMSUM: case IR_MAX_POOL: case IR_AVG_POOL: \
    case IR_ARGMAX_POOL: case IR_RESIZE: case IR_GRID_SAMPLE: case IR_CONV: \
    case IR_CONV_TRANSPOSE: case IR_CONV3D: case IR_CONV3D_TRANSPOSE: case IR_MATMUL: \
    case IR_LINEAR: case IR_SDPA: case IR_LSTM: case IR_GRU: case IR_RNN: case IR_RESHAPE: \
    case IR_TRANSPOSE: case IR_TILE: case IR_PAD: case IR_SLICE: case IR_CONCAT: \
    case IR_STRIDED_SLICE: case IR_PAD_BORDER: case IR_GATHER: case IR_SCATTER_ADD: \
    case IR_SCATTER: case IR_GATHER_ALONG_AXIS: case IR_SCATTER_ALONG_AXIS: case IR_GATHER_ND: \
    case IR_SCATTER_ND: case IR_RANGE: case IR_PORT_IN: case IR_PORT_OUT: case IR_JOIN: \
    case IR_PART: case IR_EVERY_COMPRESSION_OP

/* Compressed weights, and what works them out. No program holds one. */
#define IR_EVERY_COMPRESSION_OP \
    IR_DEQUANTIZE: case IR_PALETTE: case IR_SPARSE: case IR_NONZEROS: case IR_FIT_PALETTE: \
    case IR_ERROR_FEEDBACK: case IR_NEAREST_ENTRY
/* NOLINTEND(bugprone-macro-parentheses) */
// clang-format on

#endif
