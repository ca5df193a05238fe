/* What each op is: its spelling, operands, attributes and type rule. The rows are in ops.def. */
#ifndef IR_OP_H
#define IR_OP_H

#include "ir/type.h"

#include <limits.h>

#define IR_ANY_COUNT INT_MAX
#define IR_MAX_NAMED_OPERANDS 8 /* Of any op but those that take any count. */

enum ir_opcode {
#define OP(id, ...) IR_##id,
#include "ir/ops.def"
#undef OP
};

enum ir_op_trait {
    IR_OP_SOURCE = 1 << 0,       /* Has no operands, and belongs to no program. */
    IR_OP_ELEMENTWISE = 1 << 1,  /* Its operands broadcast to its result. */
    IR_OP_COMMUTES = 1 << 2,     /* Its two operands can change places. */
    IR_OP_REDUCES = 1 << 3,      /* Has `reduce` attributes. */
    IR_OP_MOVES = 1 << 4,        /* Copies elements, and computes none. */
    IR_OP_HOST_ONLY = 1 << 5,    /* Cannot stand in a kernel. */
    IR_OP_DERIVED_ONLY = 1 << 6, /* Stands among the derived weights, wherever it is written. */
    IR_OP_PORT = 1 << 7,         /* Marks the edge of a program. */
    IR_OP_GLUE = 1 << 8,         /* Stands between programs. */
    IR_OP_COMPRESSED = 1 << 9,   /* A compressed weight. */
};

struct ir_ints {
    int count;
    int64_t at[2 * IR_MAX_RANK];
};

enum ir_gelu_mode { IR_GELU_EXACT, IR_GELU_TANH };
enum ir_init { IR_INIT_NONE, IR_INIT_ZEROS, IR_INIT_ONES, IR_INIT_NORMAL };
enum ir_interpolation { IR_NEAREST, IR_BILINEAR, IR_BICUBIC };
enum ir_activation { IR_ACTIVATION_SIGMOID, IR_ACTIVATION_TANH, IR_ACTIVATION_RELU };
enum ir_grid_padding { IR_GRID_ZEROS, IR_GRID_BORDER, IR_GRID_REFLECTION };
enum ir_rounding { IR_ROUND_DOWN, IR_ROUND_UP, IR_ROUND_HALF_DOWN, IR_ROUND_HALF_UP };

/* Two places before [1, 2, 3] hold: 3, 2; 1, 1; 2, 3; and 2, 1. */
enum ir_border { IR_BORDER_REFLECT, IR_BORDER_EDGE, IR_BORDER_WRAP, IR_BORDER_SYMMETRIC };

/* How a scatter joins an update to what is there. Of updates to one place, the last comes last. */
enum ir_scatter_mode {
    IR_SCATTER_MODE_UPDATE,
    IR_SCATTER_MODE_ADD,
    IR_SCATTER_MODE_MUL,
    IR_SCATTER_MODE_MIN,
    IR_SCATTER_MODE_MAX,
};

/* Where resize reads for index i, of `out` indices made from `in`. The names are ONNX's. */
enum ir_coordinates {
    IR_HALF_PIXEL,           /* (i + 0.5) / scale - 0.5 */
    IR_ALIGN_CORNERS,        /* i * (in - 1) / (out - 1), and 0 if out is 1 */
    IR_ASYMMETRIC,           /* i / scale */
    IR_PYTORCH_HALF_PIXEL,   /* As half pixel, but 0 if out is 1. */
    IR_HALF_PIXEL_SYMMETRIC, /* As half pixel, but centred when in * scale is not whole. */
};

/* The type rule puts attributes in one form, so in a graph no axis is negative, `axes` is sorted
 * and complete, `perm` is present, `shape` has no -1, and `pad` has a pair for every axis. */
union ir_attrs {
    struct {
        const char *name;
        struct ir_type type;
        bool state; /* Starts as zeros, and then holds what the output of its name last gave. */
    } input;
    struct {
        const char *name;
        struct ir_type type;
        int init;
        double deviation;
    } weight;
    struct {
        struct ir_type type;
        const void *data;
    } constant;
    struct {
        const char *name;
    } output;
    struct {
        int mode;
    } gelu;
    struct {
        double min, max;
    } clip;
    struct {
        enum ir_dtype dtype;
    } cast;
    struct {
        struct ir_ints axes;
        bool keep_dims;
    } reduce;
    struct {
        int64_t axis;
    } softmax, concat, gather;
    struct {
        int64_t axis;
        double eps;
        int64_t groups; /* Of group_norm alone. It and instance_norm have 1 for their axis. */
    } norm;
    struct {
        double alpha, beta;
    } activation;
    struct {
        int64_t axis;
        bool keep_dims, last;
    } arg;
    struct {
        int64_t k, axis;
        bool largest; /* Among equals the lower index comes first. NaN is the largest. */
    } top_k;
    struct {
        int64_t axis;
        bool exclusive, reverse;
    } cumsum;
    /* `ceil_mode` adds a window that overhangs the padding, unless it would start past the input.
     * The overhang is never counted. It is set only where it adds a window. */
    struct {
        struct ir_ints window, strides, pad, dilations;
        bool ceil_mode, count_pad;
    } pool;
    /* A scale of 0 stands for size over size. An offset is added to each place that is read. */
    struct {
        struct ir_ints sizes;
        int mode, coordinates, rounding;
        bool antialias, exclude_outside;
        double scale_h, scale_w, offset_h, offset_w, cubic_a;
    } resize;
    struct {
        int mode, padding;
        bool align_corners;
    } grid_sample;
    struct {
        bool reverse;
        bool reset_before; /* A GRU resets h itself, as ONNX's does by default, not r times h. */
        bool swap_gates;   /* The last two gates change places, as in MIL. */
        double clip;       /* Bounds what goes into each gate; 0 for no bound. */
        int gate_activation, activation, output_activation;
    } recurrent;
    struct {
        int64_t axis;
        int mode;
    } scatter;
    struct {
        int64_t batch_dims;
    } gather_nd;
    struct {
        int64_t axis, start, size, step;
    } strided_slice;
    struct {
        struct ir_ints pad;
        int mode;
    } pad_border;
    struct {
        struct ir_ints strides, pad, dilations;
        int64_t groups;
    } conv;
    struct {
        bool transpose_x, transpose_y;
    } matmul;
    struct {
        bool causal;  /* Query i sees keys 0 to i, whatever the mask says. */
        double scale; /* 0 for 1 / sqrt(Dh): see ir_sdpa_scale. */
    } sdpa;
    struct {
        struct ir_ints shape;
    } reshape;
    struct {
        struct ir_ints perm;
    } transpose;
    struct {
        struct ir_ints reps;
    } tile;
    struct {
        struct ir_ints pad;
        double value;
    } pad;
    struct {
        int64_t axis, start, size;
    } slice;
    struct {
        int64_t size;
    } range;
    struct {
        int64_t bits, axis, vector_axis, group_rows;
        bool is_signed;
    } compressed;
    /* A rank-0 `view` has width 1. A port of a host block has no surface, and 0 for its size. */
    struct {
        const char *name;
        enum ir_dtype dtype;
        struct ir_ints view;
        int64_t width, surface_bytes;
    } port_in;
    struct {
        const char *name;
        enum ir_dtype dtype;
        struct ir_ints shape;
        int64_t width, surface_bytes;
    } port_out;
};

/* How a field of union ir_attrs is stored. */
enum ir_attr_kind {
    IR_ATTR_INT,    /* int64_t */
    IR_ATTR_REAL,   /* double */
    IR_ATTR_BOOL,   /* bool */
    IR_ATTR_INTS,   /* struct ir_ints */
    IR_ATTR_STRING, /* const char * */
    IR_ATTR_CHOICE, /* int, an index into `choices` */
    IR_ATTR_DTYPE,  /* enum ir_dtype */
    IR_ATTR_TYPE,   /* struct ir_type */
    IR_ATTR_DATA,   /* const void *, the dense elements of a constant */
};

struct ir_attr_info {
    const char *name;
    enum ir_attr_kind kind;
    size_t offset;
    bool required;
    const char *const *choices; /* Ends with NULL. */
};

struct ir_attr_set {
    const struct ir_attr_info *fields;
    int count;
    union ir_attrs defaults;
};

struct ir_op;

/* What a type rule works on. It may rewrite `attrs`, and sets `result` or `err`. */
struct ir_inference {
    enum ir_opcode opcode;
    struct ir_op *const *operands;
    int operand_count;
    union ir_attrs *attrs;
    struct ir_type result;
    struct ir_error *err;
};

struct ir_op_info {
    const char *name;
    const char *operand_names; /* Separated by spaces. */
    int min_operands, max_operands;
    const struct ir_attr_set *attrs;
    bool (*infer)(struct ir_inference *inference);
    unsigned traits;
    const char *summary;
};

extern const struct ir_op_info ir_op_table[];
extern const int ir_opcode_count;

bool ir_opcode_from_name(const char *name, enum ir_opcode *out_opcode);

static inline bool ir_opcode_is(enum ir_opcode opcode, unsigned traits)
{
    return (ir_op_table[opcode].traits & traits) != 0;
}

/* What to start from when setting some of an op's attributes. Not all defaults are zero. */
static inline union ir_attrs ir_default_attrs(enum ir_opcode opcode)
{
    return ir_op_table[opcode].attrs->defaults;
}

/* The address of a field, to be read or written as its kind says. */
static inline void *ir_attr_field(const union ir_attrs *attrs, const struct ir_attr_info *field)
{
    return (char *)attrs + field->offset;
}

bool ir_attr_equal(const union ir_attrs *a, const union ir_attrs *b,
                   const struct ir_attr_info *field);

/* Checks the number of operands, then runs the op's type rule. */
bool ir_infer(struct ir_inference *inference);

/* The index that pad_border copies to `index` of an axis, which had `size` indices before. */
int64_t ir_border_source(const union ir_attrs *attrs, int axis, int64_t size, int64_t index);

/* What sdpa multiplies its scores by. */
double ir_sdpa_scale(const union ir_attrs *attrs, const struct ir_type *q);

/* How much of an axis past the first two a conv's kernel spans, with its dilation. */
static inline int64_t ir_conv_reach(const union ir_attrs *attrs, const struct ir_type *w, int axis)
{
    return w->rank > 2 ? (w->dims[axis] - 1) * attrs->conv.dilations.at[axis - 2] + 1 : 1;
}

/* A type's shape as a list, and a list of at most IR_MAX_RANK sizes as a type. */
struct ir_ints ir_shape_of(const struct ir_type *type);
struct ir_type ir_type_from_shape(enum ir_dtype dtype, const struct ir_ints *shape);

#endif
