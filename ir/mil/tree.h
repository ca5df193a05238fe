/* A MIL program as a tree: what the parser and the lowering make, and what the printer, the
 * checker and the importer read. Names are resolved, so an operand points at its definition. */
#ifndef IR_MIL_TREE_H
#define IR_MIL_TREE_H

#include "ir/diag/diag.h"
#include "ir/encoding.h"
#include "ir/support/map.h"

#define MIL_UNKNOWN_DIM (-1)
#define MIL_CHIPS_UNTESTED 1U /* In place of a set of chips, for an op that nobody reports on. */

enum mil_opcode {
    MIL_UNKNOWN_OP,
#define MIL_OP(id, ...) MIL_##id,
#include "ir/mil/ops.def"
#undef MIL_OP
    MIL_OPCODE_COUNT
};

struct mil_op_info {
    const char *name;
    int first_opset;
    unsigned chips;
    const char *parameters; /* As ops.def explains. */
};

extern const struct mil_op_info mil_op_table[MIL_OPCODE_COUNT];

struct mil_parameter {
    char name[32];
    bool has_default, optional;
    int first_opset;
};

/* Reads the next entry of an op's `parameters`, and moves `cursor` on. False at the end. */
bool mil_next_parameter(const char **cursor, struct mil_parameter *out_parameter);
bool mil_find_parameter(enum mil_opcode opcode, const char *name,
                        struct mil_parameter *out_parameter);

enum mil_type_kind { MIL_TENSOR, MIL_STATE, MIL_LIST, MIL_DICT, MIL_TUPLE, MIL_TYPE_KIND_COUNT };

extern const char *const mil_type_kind_names[MIL_TYPE_KIND_COUNT];

/* `T` and `tensor<T, []>` are one type. A list has its length as its one dim. */
struct mil_type {
    enum mil_type_kind kind;
    enum ir_storage scalar; /* Of a tensor. */
    int rank, member_count;
    const int64_t *dims;
    const struct mil_type *const *members; /* Of the other kinds. */
};

/* BLOBFILE(path, offset). The offset is that of the record. */
struct mil_blob {
    const char *path;
    uint64_t offset;
};

enum mil_value_kind { MIL_NUMBERS, MIL_STRINGS, MIL_BLOB, MIL_VERBATIM };

struct mil_value {
    const struct mil_type *type;
    enum mil_value_kind kind;
    size_t count; /* Of numbers or strings. */
    union {
        const double *numbers; /* Row-major, and rounded to the type. Also bools. */
        const char *const *strings;
        struct mil_blob blob;
        const char *verbatim; /* The data of a list, dict or tuple, as written. */
    };
};

struct mil_var {
    const char *name;                /* NULL for a value that is written in place. */
    const struct mil_type *type;     /* NULL for a name that has no definition. */
    const struct mil_value *value;   /* Of a constant, else NULL. */
    const struct mil_statement *def; /* NULL for a parameter. */
    uint32_t id;                     /* Below the function's var_count. */
    uint32_t use_count : 31;
    uint32_t redefines : 1; /* Its name was taken already. */
};

/* `values = (a, b)` is two of these, the second with no name. */
struct mil_arg {
    const char *name;
    struct mil_var *var;
};

struct mil_statement {
    struct mil_statement *next;
    enum mil_opcode opcode;
    uint32_t index; /* Its position in its block, counting constants. */
    const char *op_name;
    const char *label; /* The `name` attribute, or NULL. */
    struct ir_loc loc; /* In the MIL if parsed, in the GIR if lowered. */
    struct mil_var *results;
    struct mil_arg *args; /* The arguments, then the attributes but `name` and a const's `val`. */
    struct mil_block *blocks;
    uint32_t result_count, arg_count, attr_count;
};

/* An input or output of a block. */
struct mil_port {
    struct mil_var *var;
    struct ir_loc loc;
    const int64_t *default_dims; /* Of a flexible input, or NULL. */
    const char *image;           /* The colour space of an input that is an image, or NULL. */
};

struct mil_block {
    struct mil_block *next;
    struct mil_port *inputs, *outputs;
    uint32_t input_count, output_count, statement_count;
    struct mil_statement *first;
};

struct mil_function {
    struct mil_function *next;
    const char *name;
    const char *opset; /* Such as "ios18". */
    struct ir_loc loc;
    bool on_host; /* Set by the lowering, or from a manifest: the engine's rules do not apply. */
    uint32_t var_count, attr_count;
    struct mil_arg *attrs;
    struct mil_block body;
};

struct mil_program {
    const char *version; /* "1.0" spells rank 0 as `tensor<T, []>`, and later ones as `T`. */
    struct ir_loc loc;
    uint32_t attr_count;
    struct mil_arg *attrs;
    struct mil_function *functions;
    struct ir_arena arena; /* Holds the whole tree. */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare the name that they are given. */
#define mil_for_each_function(function, program) \
    for (struct mil_function *function = (program)->functions; function; function = function->next)

#define mil_for_each_statement(statement, block)                                                \
    for (const struct mil_statement *statement = (block)->first; ir_walk_reaches(statement, 1); \
         statement = statement->next)
/* NOLINTEND(bugprone-macro-parentheses) */

void mil_program_destroy(struct mil_program *program);

/* NULL when there is none of that name. */
struct mil_function *mil_find_function(const struct mil_program *program, const char *name);

/* 18 for "ios18"; 0 for an opset that is spelt otherwise. */
int mil_opset_number(const struct mil_function *function);

/* An argument or attribute, or NULL. `out_count`, if given, receives its number of operands. */
const struct mil_arg *mil_find_arg(const struct mil_statement *statement, const char *name,
                                   uint32_t *out_count);

/* The first operand of an argument or attribute, or NULL. */
const struct mil_var *mil_operand(const struct mil_statement *statement, const char *name);

/* The value of a parameter that is an inline constant of that kind, or NULL. */
const struct mil_value *mil_numbers(const struct mil_statement *statement, const char *name);
const char *mil_string(const struct mil_statement *statement, const char *name);

/* The first of those numbers, or `otherwise`. */
double mil_number(const struct mil_statement *statement, const char *name, double otherwise);

/* Whether a statement is `const` or one of the constexpr ops. */
bool mil_is_constant(const struct mil_statement *statement);

/* The tensor that a state holds; any other type itself. */
static inline const struct mil_type *mil_held_type(const struct mil_type *type)
{
    return type->kind == MIL_STATE ? type->members[0] : type;
}

bool mil_type_is_flexible(const struct mil_type *type);

/* The number of elements of a tensor; negative if a size is unknown or the count is absurd. */
int64_t mil_type_count(const struct mil_type *type);
bool mil_type_equal(const struct mil_type *a, const struct mil_type *b);

/* With `bare_scalars`, rank 0 is `T` and not `tensor<T, []>`. */
void mil_print_type(struct ir_text *out, const struct mil_type *type, bool bare_scalars);

/* A type for a message, cut short if need be. */
struct ir_spelling mil_spell_type(const struct mil_type *type);

bool mil_scalar_from_name(const char *name, size_t length, enum ir_storage *out_scalar);

/* The IR's type for a tensor of static shape. Every integer type becomes i32. */
bool mil_type_to_ir(const struct mil_type *type, struct ir_type *out_type, struct ir_error *err);

#endif
