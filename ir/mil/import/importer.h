/* The importer's state, and what the files for each family of ops share.
 *
 * A handler reads the current statement's parameters by name, builds ops, and returns the result.
 * Whatever it cannot go on with rejects the statement, by a jump back to the loop over statements.
 * So handlers have no error paths, and own no memory but the scratch arena's. */
#ifndef IR_MIL_IMPORT_IMPORTER_H
#define IR_MIL_IMPORT_IMPORTER_H

#include "ir/compose/layout.h"
#include "ir/compose/math.h"
#include "ir/mil/import.h"
#include "ir/support/vec.h"

#include <setjmp.h>

/* The most pieces that one statement is unrolled into. */
#define MIL_MAX_UNROLL 4096

enum mil_verdict {
    MIL_INVALID = 1, /* The statement breaks a type rule of MIL. */
    MIL_MALFORMED,   /* It breaks a rule on names or parameters, which the checker has too. */
    MIL_UNSUPPORTED, /* It may be right, but the IR cannot say it. */
    MIL_DEPENDENT,   /* It reads a value that was rejected. */
    MIL_EMPTY,       /* Its result has no elements, which is no fault while only concat reads it. */
};

struct mil_importer {
    const struct mil_import_options *options; /* NULL when only types are checked. */
    int opset;
    struct ir_builder b;
    struct ir_region *body;
    struct ir_op **values; /* By variable id. For a state, what it holds now. */
    bool *empty;           /* By variable id. */
    IR_VEC(struct mil_weight) weights;
    IR_VEC(const struct mil_statement *) statements;

    const struct mil_statement *statement;
    bool read_integers; /* Some operand so far is not a float. */
    int64_t unrolled;   /* The statements that loops have come to so far. */
    struct ir_arena scratch;
    jmp_buf escape;
    enum mil_verdict verdict;
    struct ir_error reason;
};

/* The elements of a constant, inline or packed as in a blob. */
struct mil_elements {
    const struct mil_type *type;
    int64_t count;
    const double *numbers;
    const unsigned char *bytes;
    enum ir_storage stored_as;
    bool absent; /* Its blob file is, so there are no elements to read. */
};

typedef struct ir_op *mil_handler(struct mil_importer *im);

_Noreturn void mil_reject(struct mil_importer *im, enum mil_verdict verdict, const char *format,
                          ...) IR_PRINTF(3, 4);

/* operands.c: the parameters of the current statement. */
void *mil_scratch(struct mil_importer *im, int64_t count, size_t item_bytes);
struct ir_op *mil_built(struct mil_importer *im, struct ir_op *op); /* Rejects poison. */
const struct mil_var *mil_required(struct mil_importer *im, const char *name);
struct ir_op *mil_value_of(struct mil_importer *im, const struct mil_var *var);
struct ir_op *mil_tensor(struct mil_importer *im, const char *name);
struct ir_op **mil_tensors(struct mil_importer *im, const char *name, int *out_count);
/* NULL if absent. From ios17 a constant may have another float type than `x`, and is cast. */
struct ir_op *mil_weight_for(struct mil_importer *im, const char *name, const struct ir_op *x);
struct mil_elements mil_elements_of(struct mil_importer *im, const struct mil_var *var);
double mil_element(const struct mil_elements *elements, int64_t index);
double mil_real(struct mil_importer *im, const char *name, double otherwise);
int64_t mil_int(struct mil_importer *im, const char *name, int64_t otherwise);
int64_t mil_whole(struct mil_importer *im, double number);
struct ir_ints mil_ints(struct mil_importer *im, const char *name); /* Empty if absent. */
/* A list of exactly `count`, or if it is absent as many of `otherwise`. */
struct ir_ints mil_ints_of(struct mil_importer *im, const char *name, int count, int64_t otherwise);
int mil_axis(struct mil_importer *im, int64_t axis, int rank); /* Counted from the front. */
/* The index among the choices, which end with NULL. Absent, it is the first. */
int mil_choice(struct mil_importer *im, const char *name, const char *const *choices);
struct ir_type mil_result_type(struct mil_importer *im, uint32_t index);
enum ir_dtype mil_result_dtype(struct mil_importer *im, uint32_t index);
void mil_need_rank(struct mil_importer *im, const struct ir_op *x, int least, int most);
void mil_need_unroll(struct mil_importer *im, int64_t pieces);
struct ir_op *mil_splat(struct mil_importer *im, const struct ir_type *type,
                        double number); /* A const. */
/* Whether a parameter is absent or a constant. */
bool mil_is_known(struct mil_importer *im, const char *name);
struct ir_op *mil_blob_weight(struct mil_importer *im, const char *name, const struct ir_type *type,
                              enum ir_storage storage, const struct mil_value *value);
struct ir_op *mil_stand_in(struct mil_importer *im, const struct mil_var *var);

/* statement.c */
void mil_import_statement(struct mil_importer *im, const struct mil_statement *statement);

/* A handler returns its first result, and sets any others with this. Or it sets them all, and
 * returns NULL. */
void mil_set_result(struct mil_importer *im, uint32_t index, struct ir_op *value);

/* gru_loop.c: imports a while_loop as a gru, if it is the one that coremltools writes for that. */
bool mil_import_gru_loop(struct mil_importer *im, struct ir_op *const *values);

/* The handlers that ops.def names. */
#define MIL_OP(id, name, opset, chip, import, parameters) mil_handler mil_import_##import;
#include "ir/mil/ops.def"
#undef MIL_OP

#endif
