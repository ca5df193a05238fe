/* The op table, and the attributes of each op. */
#include "ir/op.h"

#include "ir/infer.h"

#include <math.h>

static const char *const gelu_modes[] = {"exact", "tanh", NULL};
static const char *const inits[] = {"none", "zeros", "ones", "normal", NULL};
static const char *const interpolations[] = {"nearest", "linear", "cubic", NULL};
static const char *const activations[] = {"sigmoid", "tanh", "relu", NULL};
static const char *const grid_paddings[] = {"zeros", "border", "reflection", NULL};
static const char *const roundings[] = {"down", "up", "half_down", "half_up", NULL};
static const char *const borders[] = {"reflect", "edge", "wrap", "symmetric", NULL};
static const char *const scatter_modes[] = {"update", "add", "mul", "min", "max", NULL};
static const char *const coordinate_modes[] = {"half_pixel",           "align_corners",
                                               "asymmetric",           "pytorch_half_pixel",
                                               "half_pixel_symmetric", NULL};

/* The arguments name members, which cannot stand in parentheses. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FIELD(set, name, kind, required, choices)                                    \
    {                                                                                \
#name, IR_ATTR_##kind, offsetof(union ir_attrs, set.name), required, choices \
    }
#define REQUIRED(set, name, kind) FIELD(set, name, kind, true, NULL)
#define OPTIONAL(set, name, kind) FIELD(set, name, kind, false, NULL)
#define CHOICE(set, name, choices) FIELD(set, name, CHOICE, false, choices)

/* ATTRS(set, (defaults), fields...). ATTRS_IN is for a set that shares another's member. */
#define UNWRAP(...) __VA_ARGS__
#define ATTRS_IN(set, member, defaults, ...)                         \
    static const struct ir_attr_info set##_fields[] = {__VA_ARGS__}; \
    static const struct ir_attr_set set##_attrs = {                  \
        set##_fields, (int)IR_COUNT_OF(set##_fields), {.member = {UNWRAP defaults}}}
#define ATTRS(set, ...) ATTRS_IN(set, set, __VA_ARGS__)
/* NOLINTEND(bugprone-macro-parentheses) */

static const struct ir_attr_set none_attrs = {.count = 0};

ATTRS(input, (.name = NULL), REQUIRED(input, name, STRING), REQUIRED(input, type, TYPE),
      OPTIONAL(input, state, BOOL));
ATTRS(weight, (.init = IR_INIT_NONE), REQUIRED(weight, name, STRING), REQUIRED(weight, type, TYPE),
      CHOICE(weight, init, inits), OPTIONAL(weight, deviation, REAL));
ATTRS(constant, (.data = NULL), REQUIRED(constant, type, TYPE), REQUIRED(constant, data, DATA));
ATTRS(output, (.name = NULL), REQUIRED(output, name, STRING));
ATTRS(gelu, (.mode = IR_GELU_EXACT), CHOICE(gelu, mode, gelu_modes));
ATTRS(clip, (.min = -INFINITY, .max = INFINITY), OPTIONAL(clip, min, REAL),
      OPTIONAL(clip, max, REAL));
ATTRS(cast, (.dtype = IR_F32), REQUIRED(cast, dtype, DTYPE));
ATTRS(reduce, (.keep_dims = true), OPTIONAL(reduce, axes, INTS), OPTIONAL(reduce, keep_dims, BOOL));
ATTRS(softmax, (.axis = -1), OPTIONAL(softmax, axis, INT));
ATTRS(norm, (.axis = 1, .eps = 1e-5), OPTIONAL(norm, axis, INT), OPTIONAL(norm, eps, REAL));
ATTRS(conv, (.strides = {2, {1, 1}}, .pad = {4, {0}}, .dilations = {2, {1, 1}}, .groups = 1),
      OPTIONAL(conv, strides, INTS), OPTIONAL(conv, pad, INTS), OPTIONAL(conv, dilations, INTS),
      OPTIONAL(conv, groups, INT));
ATTRS(matmul, (.transpose_x = false), OPTIONAL(matmul, transpose_x, BOOL),
      OPTIONAL(matmul, transpose_y, BOOL));
ATTRS(sdpa, (.causal = false), OPTIONAL(sdpa, causal, BOOL), OPTIONAL(sdpa, scale, REAL));
ATTRS(reshape, (.shape = {0}), REQUIRED(reshape, shape, INTS));
ATTRS(transpose, (.perm = {0}), OPTIONAL(transpose, perm, INTS));
ATTRS(tile, (.reps = {0}), REQUIRED(tile, reps, INTS));
ATTRS(pad, (.value = 0), REQUIRED(pad, pad, INTS), OPTIONAL(pad, value, REAL));
ATTRS(slice, (.start = 0), REQUIRED(slice, axis, INT), REQUIRED(slice, start, INT),
      REQUIRED(slice, size, INT));
ATTRS(concat, (.axis = 0), REQUIRED(concat, axis, INT));
ATTRS(gather, (.axis = 0), OPTIONAL(gather, axis, INT));
ATTRS_IN(leaky_relu, activation, (.alpha = 0.01), OPTIONAL(activation, alpha, REAL));
ATTRS_IN(unit_alpha, activation, (.alpha = 1), OPTIONAL(activation, alpha, REAL));
ATTRS_IN(hard_sigmoid, activation, (.alpha = 1.0 / 6, .beta = 0.5),
         OPTIONAL(activation, alpha, REAL), OPTIONAL(activation, beta, REAL));
ATTRS_IN(group_norm, norm, (.axis = 1, .eps = 1e-5), REQUIRED(norm, groups, INT),
         OPTIONAL(norm, eps, REAL));
ATTRS_IN(instance_norm, norm, (.axis = 1, .eps = 1e-5), OPTIONAL(norm, eps, REAL));
ATTRS_IN(conv3d, conv,
         (.strides = {3, {1, 1, 1}}, .pad = {6, {0}}, .dilations = {3, {1, 1, 1}}, .groups = 1),
         OPTIONAL(conv, strides, INTS), OPTIONAL(conv, pad, INTS), OPTIONAL(conv, dilations, INTS),
         OPTIONAL(conv, groups, INT));
ATTRS(arg, (.axis = -1, .keep_dims = true), OPTIONAL(arg, axis, INT),
      OPTIONAL(arg, keep_dims, BOOL), OPTIONAL(arg, last, BOOL));
ATTRS(top_k, (.axis = -1, .largest = true), REQUIRED(top_k, k, INT), OPTIONAL(top_k, axis, INT),
      OPTIONAL(top_k, largest, BOOL));
ATTRS(cumsum, (.axis = -1), OPTIONAL(cumsum, axis, INT), OPTIONAL(cumsum, exclusive, BOOL),
      OPTIONAL(cumsum, reverse, BOOL));
#define POOL_FIELDS                                                                         \
    OPTIONAL(pool, window, INTS), OPTIONAL(pool, strides, INTS), OPTIONAL(pool, pad, INTS), \
        OPTIONAL(pool, dilations, INTS), OPTIONAL(pool, ceil_mode, BOOL)
ATTRS(pool, (.ceil_mode = false), POOL_FIELDS);
ATTRS_IN(avg_pool, pool, (.count_pad = true), POOL_FIELDS, OPTIONAL(pool, count_pad, BOOL));
ATTRS(resize,
      (.mode = IR_NEAREST, .coordinates = IR_HALF_PIXEL, .rounding = IR_ROUND_HALF_UP,
       .cubic_a = -0.75),
      REQUIRED(resize, sizes, INTS), CHOICE(resize, mode, interpolations),
      CHOICE(resize, coordinates, coordinate_modes), CHOICE(resize, rounding, roundings),
      OPTIONAL(resize, scale_h, REAL), OPTIONAL(resize, scale_w, REAL),
      OPTIONAL(resize, offset_h, REAL), OPTIONAL(resize, offset_w, REAL),
      OPTIONAL(resize, cubic_a, REAL), OPTIONAL(resize, antialias, BOOL),
      OPTIONAL(resize, exclude_outside, BOOL));
ATTRS(grid_sample, (.mode = IR_BILINEAR), CHOICE(grid_sample, mode, interpolations),
      CHOICE(grid_sample, padding, grid_paddings), OPTIONAL(grid_sample, align_corners, BOOL));
#define RECURRENT_FIELDS                                                 \
    OPTIONAL(recurrent, reverse, BOOL), OPTIONAL(recurrent, clip, REAL), \
        CHOICE(recurrent, activation, activations)
ATTRS_IN(rnn, recurrent, (.activation = IR_ACTIVATION_TANH), RECURRENT_FIELDS);
ATTRS_IN(gru, recurrent, (.activation = IR_ACTIVATION_TANH), RECURRENT_FIELDS,
         CHOICE(recurrent, gate_activation, activations), OPTIONAL(recurrent, reset_before, BOOL),
         OPTIONAL(recurrent, swap_gates, BOOL));
ATTRS_IN(lstm, recurrent,
         (.activation = IR_ACTIVATION_TANH, .output_activation = IR_ACTIVATION_TANH),
         RECURRENT_FIELDS, CHOICE(recurrent, gate_activation, activations),
         CHOICE(recurrent, output_activation, activations), OPTIONAL(recurrent, swap_gates, BOOL));
ATTRS(scatter, (.axis = 0), OPTIONAL(scatter, axis, INT), CHOICE(scatter, mode, scatter_modes));
ATTRS_IN(scatter_nd, scatter, (.axis = 0), CHOICE(scatter, mode, scatter_modes));
ATTRS(gather_nd, (.batch_dims = 0), OPTIONAL(gather_nd, batch_dims, INT));
ATTRS(strided_slice, (.step = 1), REQUIRED(strided_slice, axis, INT),
      REQUIRED(strided_slice, start, INT), REQUIRED(strided_slice, size, INT),
      REQUIRED(strided_slice, step, INT));
ATTRS(pad_border, (.mode = IR_BORDER_REFLECT), REQUIRED(pad_border, pad, INTS),
      CHOICE(pad_border, mode, borders));
ATTRS(range, (.size = 0), REQUIRED(range, size, INT));
ATTRS_IN(dequantize, compressed, (.bits = 8, .is_signed = true), OPTIONAL(compressed, bits, INT),
         OPTIONAL(compressed, is_signed, BOOL));
ATTRS_IN(palette, compressed, (.axis = 0), OPTIONAL(compressed, axis, INT),
         OPTIONAL(compressed, vector_axis, INT));
ATTRS_IN(fit_palette, compressed, (.bits = 0), REQUIRED(compressed, bits, INT),
         REQUIRED(compressed, group_rows, INT));
ATTRS(port_in, (.dtype = IR_F16), REQUIRED(port_in, name, STRING), OPTIONAL(port_in, dtype, DTYPE),
      REQUIRED(port_in, view, INTS), REQUIRED(port_in, width, INT),
      OPTIONAL(port_in, surface_bytes, INT));
ATTRS(port_out, (.dtype = IR_F16), REQUIRED(port_out, name, STRING),
      OPTIONAL(port_out, dtype, DTYPE), REQUIRED(port_out, shape, INTS),
      REQUIRED(port_out, width, INT), OPTIONAL(port_out, surface_bytes, INT));

const struct ir_op_info ir_op_table[] = {
#define OP(id, name, operands, fewest, most, attrs, rule, traits, summary) \
    [IR_##id] = {name, operands, fewest, most, &attrs##_attrs, ir_infer_##rule, traits, summary},
#include "ir/ops.def"
#undef OP
};

const int ir_opcode_count = (int)IR_COUNT_OF(ir_op_table);

bool ir_opcode_from_name(const char *name, enum ir_opcode *out_opcode)
{
    for (int i = 0; i < ir_opcode_count; i++) {
        if (*name == *ir_op_table[i].name && strcmp(name, ir_op_table[i].name) == 0) {
            *out_opcode = (enum ir_opcode)i;
            return true;
        }
    }
    return false;
}

bool ir_attr_equal(const union ir_attrs *a, const union ir_attrs *b,
                   const struct ir_attr_info *field)
{
    const void *x = ir_attr_field(a, field), *y = ir_attr_field(b, field);
    switch (field->kind) {
    case IR_ATTR_INT:
    case IR_ATTR_REAL:
        return memcmp(x, y, sizeof(int64_t)) == 0;
    case IR_ATTR_BOOL:
        return *(const bool *)x == *(const bool *)y;
    case IR_ATTR_INTS: {
        const struct ir_ints *p = x, *q = y;
        return p->count == q->count && memcmp(p->at, q->at, (size_t)p->count * sizeof *p->at) == 0;
    }
    case IR_ATTR_STRING: {
        const char *p = *(const char *const *)x, *q = *(const char *const *)y;
        return p == q || (p && q && strcmp(p, q) == 0);
    }
    case IR_ATTR_CHOICE:
        return *(const int *)x == *(const int *)y;
    case IR_ATTR_DTYPE:
        return *(const enum ir_dtype *)x == *(const enum ir_dtype *)y;
    case IR_ATTR_TYPE:
        return ir_type_equal(x, y);
    case IR_ATTR_DATA:
        break;
    }
    return ir_type_equal(&a->constant.type, &b->constant.type) && a->constant.data &&
           b->constant.data &&
           memcmp(a->constant.data, b->constant.data, ir_type_bytes(&a->constant.type)) == 0;
}

static bool check_operand_count(struct ir_inference *in, const struct ir_op_info *info)
{
    int fewest = info->min_operands, most = info->max_operands, found = in->operand_count;
    if (found >= fewest && found <= most)
        return true;
    if (fewest == most || most == IR_ANY_COUNT)
        return ir_refuse(in, "takes %s%d operand%s, found %d", fewest == most ? "" : "at least ",
                         fewest, fewest == 1 ? "" : "s", found);
    return ir_refuse(in, "takes %d to %d operands, found %d", fewest, most, found);
}

bool ir_infer(struct ir_inference *in)
{
    const struct ir_op_info *info = &ir_op_table[in->opcode];
    return check_operand_count(in, info) && info->infer(in) && ir_type_check(&in->result, in->err);
}

int64_t ir_border_source(const union ir_attrs *attrs, int axis, int64_t size, int64_t index)
{
    int mode = attrs->pad_border.mode;
    index -= attrs->pad_border.pad.at[2 * (ptrdiff_t)axis];
    if (mode == IR_BORDER_EDGE || size == 1)
        return index < 0 ? 0 : index < size ? index : size - 1;
    int64_t period = mode == IR_BORDER_WRAP ? size : 2 * size - (mode == IR_BORDER_REFLECT ? 2 : 0);
    index = (index % period + period) % period;
    return index < size ? index : period - index - (mode == IR_BORDER_SYMMETRIC);
}

double ir_sdpa_scale(const union ir_attrs *attrs, const struct ir_type *q)
{
    return attrs->sdpa.scale != 0 ? attrs->sdpa.scale : 1 / sqrt((double)ir_row_length(q));
}

struct ir_ints ir_shape_of(const struct ir_type *type)
{
    struct ir_ints shape = {.count = type->rank};
    memcpy(shape.at, type->dims, (size_t)type->rank * sizeof *type->dims);
    return shape;
}

struct ir_type ir_type_from_shape(enum ir_dtype dtype, const struct ir_ints *shape)
{
    struct ir_type type = {.dtype = dtype, .rank = shape->count};
    for (int i = 0; i < shape->count && i < IR_MAX_RANK; i++)
        type.dims[i] = shape->at[i];
    return type;
}
