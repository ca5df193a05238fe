/* What the parts of the importer share: values, the node in hand, and the table of ops.
 *
 * Each node is imported by the function in its op's row. Whatever takes a node here may refuse it:
 * that reports an error and jumps back to the walk, which marks the node's results as failed and
 * goes on. So nothing here returns a failure, and an import holds no memory but onnx_alloc's. */
#ifndef COMPILER_FRONTEND_ONNX_IMPORTER_H
#define COMPILER_FRONTEND_ONNX_IMPORTER_H

#include "compiler/frontend/onnx/file.h"
#include "ir/build.h"
#include "ir/limits.h"
#include "ir/support/integers.h"

#include <inttypes.h>
#include <math.h>
#include <setjmp.h>

#define ONNX_NEWEST_OPSET 29

/* A constant of more elements is worked out with the weights, not while importing. */
#define ONNX_MAX_FOLDED 4096

/* A wide value is a tensor with more axes than the IR has; see ops/wide.c. */
enum onnx_kind { ONNX_TENSOR, ONNX_SEQUENCE, ONNX_WIDE, ONNX_FAILED };

struct onnx_list {
    int64_t count;
    const int64_t *at;
};

/* A tensor has an op, or known elements, or both. One with no elements has no op, ever. */
struct onnx_value {
    enum onnx_kind kind;
    enum ir_storage element; /* Its type in ONNX. */
    struct ir_type type;     /* Its type in the graph, though a size may be 0. */
    struct ir_op *op;
    const void *data;
    enum ir_storage storage;   /* Of `data`. */
    const char *name;          /* Of a tensor of the file, as a weight. */
    bool is_constant;          /* It has `data`, which no other weights would change. */
    bool is_static;            /* No input of the model leads to it. */
    bool is_settled;           /* The node that made it is done. */
    struct onnx_value **items; /* Of a sequence. */
    int item_count;
    const struct ir_op *integer_sums; /* The product of codes, as f32, that it is a cast of. */
    struct onnx_list shape;           /* Of a wide value, whose `type` has only the right count. */
};

struct onnx_importer {
    struct onnx_file *file;
    struct ir_diags *diags;
    struct ir_builder b;
    struct ir_arena arena;
    struct ir_map ops, functions, weights, complaints;
    IR_VEC(struct ir_tensor) evaluated; /* By op id. */
    IR_VEC(struct ir_op *) pending;
    int64_t work, node_count, repeated_errors;
    bool stopped; /* A limit was reached, so no more nodes are looked at. */
};

/* The names of a graph, a subgraph or a call of a function. */
struct onnx_scope {
    struct onnx_scope *outer;
    struct ir_map values;
    int64_t opset;
    int depth;
    const char *prefix;             /* For the names of weights; NULL within a function. */
    const struct onnx_node *caller; /* Has the attributes that a function's nodes refer to. */
};

struct onnx_attribute {
    const char *name;
    const OnnxPb__Attribute *proto;
};

struct onnx_node {
    struct onnx_importer *importer;
    struct ir_builder *b;
    struct onnx_scope *scope;
    const OnnxPb__Node *proto; /* NULL for an initializer, an input or an output of the graph. */
    const struct onnx_op *op;
    const OnnxPb__Function *function;
    struct ir_loc loc;
    struct onnx_value **inputs, **outputs; /* NULL where one is left out. */
    struct onnx_attribute *attributes;
    int input_count, output_count, attribute_count;
    const struct onnx_value *empty; /* An input that has a stand-in; see empty.c. */
    struct onnx_list merged;        /* The last sizes of wide inputs, which it sees as one axis. */
    jmp_buf escape;
};

/* ----- The table of ops. Each file of ops/ has its rows, and ends them with an empty one. ----- */

#define ONNX_ANY IR_ANY_COUNT

struct onnx_op {
    const char *name; /* With its domain in front, outside the standard one. */
    void (*import)(struct onnx_node *n);
    struct {
        int least, most;
    } inputs;
    /* Those that it understands, such as "axis mode=constant|edge". The first mode is the default.
     */
    const char *attributes;
    int variant;    /* For rows that share a function; usually an opcode. */
    unsigned moves; /* A bit for each input whose elements it only copies. The last bit repeats. */
    /* For the manual: the inputs that must be known when compiling, and any other limit. */
    const char *known, *note;
};

extern const struct onnx_op onnx_activation_ops[], onnx_arithmetic_ops[], onnx_attention_ops[],
    onnx_constant_ops[], onnx_control_ops[], onnx_einsum_ops[], onnx_indexing_ops[],
    onnx_layout_ops[], onnx_norm_ops[], onnx_padding_ops[], onnx_product_ops[],
    onnx_quantized_ops[], onnx_recurrent_ops[], onnx_reduction_ops[], onnx_sampling_ops[],
    onnx_signal_ops[], onnx_rotary_ops[], onnx_bitwise_ops[], onnx_qlinear_ops[],
    onnx_fused_attention_ops[], onnx_window_ops[];

/* All of those, and then NULL. */
extern const struct onnx_op *const onnx_families[];

/* ----- graph.c, walk.c, nested.c and origin.c ----- */

/* A graph that is yet to be placed, or NULL after reporting errors. */
struct ir_graph *onnx_import(struct onnx_file *file, const struct frontend_options *options);

/* Runs `step` as if for a node that is no op. False if that was refused. */
bool onnx_attempt(struct onnx_importer *importer, struct onnx_scope *scope, struct ir_loc loc,
                  void (*step)(struct onnx_node *n, const void *subject), const void *subject);

void onnx_bind(struct onnx_node *n, struct onnx_scope *scope, const char *name,
               struct onnx_value *value);
void onnx_bind_as_failed(struct onnx_scope *scope, const char *name);
struct onnx_value *onnx_look_up(struct onnx_node *n, const struct onnx_scope *scope,
                                const char *name);
void onnx_import_initializers(struct onnx_importer *importer, struct onnx_scope *scope,
                              const OnnxPb__Graph *graph);
void onnx_import_nodes(struct onnx_importer *importer, struct onnx_scope *scope,
                       OnnxPb__Node *const *nodes, size_t count);
int64_t onnx_standard_opset(OnnxPb__Opset *const *opsets, size_t count, int64_t fallback);

/* Counts towards the limit on nodes, which bounds what calls and loops can multiply. */
void onnx_count_nodes(struct onnx_node *n, size_t count);

extern const struct onnx_value onnx_absent; /* An input that a call leaves out. */

struct onnx_subgraph {
    const OnnxPb__Graph *graph;
    const char *prefix;
};

/* Parses the graph in an attribute, which can then be imported any number of times. */
struct onnx_subgraph onnx_subgraph(struct onnx_node *n, const char *name, int input_count,
                                   int output_count);
struct onnx_value **onnx_import_subgraph(struct onnx_node *n, struct onnx_subgraph subgraph,
                                         struct onnx_value *const *arguments);
void onnx_import_call(struct onnx_node *n);

/* Places in the model: a node, or a thing such as an "input" by its name. */
struct ir_loc onnx_locate_node(struct onnx_importer *importer, const struct onnx_scope *scope,
                               const OnnxPb__Node *node);
struct ir_loc onnx_locate(struct onnx_importer *importer, const char *what, const char *name);

/* ----- node.c ----- */

_Noreturn void onnx_refuse(struct onnx_node *n, const char *format, ...) IR_PRINTF(2, 3);

/* Gives up on a node in silence, for an error that has been reported. */
_Noreturn void onnx_abandon(struct onnx_node *n);

void *onnx_alloc(struct onnx_node *n, int64_t count, size_t item_bytes); /* Zeroed. */

/* The op itself, unless it is poison. Call it before looking at the type of what was built. */
struct ir_op *onnx_checked(struct onnx_node *n, struct ir_op *op);

/* Builds an op on those operands that precede the first NULL. */
#define onnx_build(n, opcode, attrs, ...) \
    onnx_build_list(n, opcode, attrs, (struct ir_op *[]){__VA_ARGS__, NULL})
struct ir_op *onnx_build_list(struct onnx_node *n, enum ir_opcode opcode,
                              const union ir_attrs *attrs, struct ir_op *const *operands);

bool onnx_has(const struct onnx_node *n, int index); /* An empty tensor counts as left out. */
bool onnx_wants(const struct onnx_node *n, int output);
struct onnx_value *onnx_input(struct onnx_node *n, int index);
const struct ir_type *onnx_type(struct onnx_node *n, int index);
const struct ir_type *onnx_ranked(struct onnx_node *n, int index, int least, int most);
struct ir_op *onnx_operand(struct onnx_node *n, int index);
struct ir_op *onnx_optional(struct onnx_node *n, int index); /* Or NULL. */

/* The same for an input that is learned, such as a bias: an initializer is then always a weight. */
struct ir_op *onnx_parameter(struct onnx_node *n, int index);

/* Gives the first result. Its ONNX type is that of the first input with the same type in the graph,
 * and failing that the usual one. */
void onnx_return(struct onnx_node *n, struct ir_op *op);
void onnx_return_at(struct onnx_node *n, int output, struct ir_op *op);
void onnx_return_value(struct onnx_node *n, int output, struct onnx_value *value);

/* Counts from the front an axis of a tensor of that rank. */
int onnx_axis(struct onnx_node *n, int64_t axis, int rank);

/* ----- attribute.c ----- */

enum onnx_attribute_type {
    ONNX_REAL = 1,
    ONNX_INTEGER,
    ONNX_TEXT,
    ONNX_TENSOR_ATTRIBUTE,
    ONNX_GRAPH,
    ONNX_REALS,
    ONNX_INTEGERS,
    ONNX_TEXTS,
};

/* Collects the node's attributes, and refuses any name or mode that its row does not list. */
void onnx_check_attributes(struct onnx_node *n);

const OnnxPb__Attribute *onnx_attribute(struct onnx_node *n, const char *name,
                                        enum onnx_attribute_type type); /* Or NULL. */
int64_t onnx_int(struct onnx_node *n, const char *name, int64_t fallback);
int64_t onnx_size(struct onnx_node *n, const char *name); /* Required, and 1 to IR_MAX_DIM. */
double onnx_real(struct onnx_node *n, const char *name, double fallback);
const char *onnx_text(struct onnx_node *n, ProtobufCBinaryData text);
enum ir_storage onnx_element(struct onnx_node *n, const char *name, enum ir_storage fallback);

/* The place of a mode among those that the row lists. */
int onnx_mode(struct onnx_node *n, const char *name);

/* Integers that are known by now: the input's if it is there, else the attribute's, else none.
 * Later opsets have made inputs of many attributes. Takes -1 for no input, NULL for no attribute.
 */
struct onnx_list onnx_list(struct onnx_node *n, int index, const char *name);
struct ir_ints onnx_axes(struct onnx_node *n, struct onnx_list list, int rank);

/* ----- value.c ----- */

struct ir_type onnx_make_type(struct onnx_node *n, enum ir_storage element, struct onnx_list shape);
struct onnx_value *onnx_value_of(struct onnx_node *n, struct ir_op *op, enum ir_storage element);
struct onnx_value *onnx_zeros(struct onnx_node *n, enum ir_storage element, struct onnx_list shape);

/* A constant whose elements the caller fills in: int64_t for integers and bools, else double. */
struct onnx_value *onnx_constant(struct onnx_node *n, enum ir_storage element,
                                 struct onnx_list shape, void *out_elements);

/* `name` is NULL for a tensor that can be no weight. */
struct onnx_value *onnx_stored(struct onnx_node *n, const OnnxPb__Tensor *tensor, const char *name);

struct ir_op *onnx_op_of(struct onnx_node *n, struct onnx_value *value);
struct ir_op *onnx_weight_of(struct onnx_node *n, struct onnx_value *value);

/* Of a value that has `data`. */
int64_t onnx_int_at(const struct onnx_value *value, int64_t index);
double onnx_real_at(const struct onnx_value *value, int64_t index);

static inline struct onnx_list onnx_shape_of(const struct ir_type *type)
{
    return (struct onnx_list){type->rank, type->dims};
}

static inline int64_t onnx_count(const struct onnx_value *value)
{
    return ir_type_count(&value->type);
}

/* ----- empty.c ----- */

struct ir_op *onnx_stand_in(struct onnx_node *n, const struct onnx_value *empty);
void onnx_empty_results(struct onnx_node *n);

/* ----- fold.c ----- */

/* Runs the row's function, and works out the small results of a node that reads only constants. */
void onnx_import_and_fold(struct onnx_node *n);

/* An input with its `data`, which is worked out if need be. Refuses one that depends on the run. */
const struct onnx_value *onnx_known(struct onnx_node *n, int index);
const struct onnx_value *onnx_evaluated(struct onnx_node *n,
                                        struct onnx_value *value); /* Or NULL. */
double onnx_known_real(struct onnx_node *n, int index, double fallback);
int64_t onnx_known_int(struct onnx_node *n, int index, int64_t fallback);

/* ----- Shared by the files of ops/ ----- */

/* ONNX Runtime's `activation`, where it has fused one with a product. */
#define ONNX_ACTIVATION "activation=none|Relu|Sigmoid|Tanh|LeakyRelu|Clip|HardSigmoid"
struct ir_op *onnx_activate(struct onnx_node *n, struct ir_op *x, double alpha, double beta);

/* Integers of fewer than 32 bits, after they have left the range of their type. */
struct ir_op *onnx_wrap(struct onnx_node *n, struct ir_op *x, enum ir_storage element);

/* 0, 1, ... as i32 along one axis of a tensor of that rank. */
struct ir_op *onnx_positions(struct onnx_node *n, int64_t count, int axis, int rank);

/* These take wide values too. The first gives one if the shape has too many axes. */
struct onnx_value *onnx_reshaped(struct onnx_node *n, struct onnx_value *x, struct onnx_list shape);
struct onnx_list onnx_input_shape(struct onnx_node *n);
struct onnx_value *onnx_transposed_wide(struct onnx_node *n, struct onnx_value *x,
                                        struct onnx_list perm);

/* A few ops take wide inputs, as so many axes and then one that stands for the rest. */
#define ONNX_WIDE_HEAD (IR_MAX_RANK - 1)
void onnx_merge_wide_inputs(struct onnx_node *n);
void onnx_unmerge_results(struct onnx_node *n);

/* Joins tensors along a new axis. */
struct onnx_value *onnx_stacked(struct onnx_node *n, struct onnx_value *const *values, int count,
                                int64_t axis);
struct onnx_value *onnx_sequence(struct onnx_node *n, int64_t count);
const struct onnx_value *onnx_sequence_input(struct onnx_node *n);

/* Bilinear samples at points (x, y) that count in pixels, and are f32. */
struct ir_op *onnx_sample_pixels(struct onnx_node *n, struct ir_op *x, struct ir_op *points,
                                 enum ir_grid_padding padding);

/* The product of matmul, for integers too. */
struct ir_op *onnx_product(struct onnx_node *n, struct ir_op *x, struct ir_op *y);

/* An input as f32, by the scale and the zero point that are the two inputs after it. */
struct ir_op *onnx_dequantize(struct onnx_node *n, int index, int64_t axis);
void onnx_return_quantized(struct onnx_node *n, struct ir_op *x, int scale_index, int64_t axis);

/* Those `integer_sums` times a scale, which goes on their operands since the sums overflow fp16.
 * NULL for a scale of such a shape that it cannot. */
struct ir_op *onnx_scale_sums(struct onnx_node *n, const struct ir_op *sums, struct ir_op *scale);

#define ONNX_WINDOW \
    "kernel_shape strides dilations pads auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER"

/* A conv with those attributes of the node, and its `group`. `bias` may be NULL. */
struct ir_op *onnx_convolve(struct onnx_node *n, struct ir_op *x, struct ir_op *weight,
                            struct ir_op *bias);

/* compressed.c. The last two give a `dequantize` of f32, or NULL if that cannot stand for them. */

/* Whether a value is a weight of small integers, and large enough to keep so. */
bool onnx_holds_codes(const struct onnx_value *value);

/* From operands that fit that op. `offset` may be NULL. */
struct ir_op *onnx_compressed(struct onnx_node *n, struct ir_op *codes, enum ir_storage element,
                              struct ir_op *scale, struct ir_op *offset);

/* From a node's inputs. An index of -1 stands for a scale of 1, or a zero point of 0. */
struct ir_op *onnx_keep_quantized(struct onnx_node *n, int index, int scale_index, int zero_index,
                                  int64_t axis);

#endif
