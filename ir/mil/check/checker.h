/* The checker's state. Each file looks for one group of breaches, and report.c words them. */
#ifndef IR_MIL_CHECK_CHECKER_H
#define IR_MIL_CHECK_CHECKER_H

#include "ir/mil/check.h"
#include "ir/mil/text/print.h"
#include "ir/support/vec.h"

struct mil_breach {
    struct mil_breach *next;
    struct ir_loc loc;
    const char *message;
    double size;
};

/* The breaches of one rule that are alike, on one set of chips. */
struct mil_breach_group {
    enum ir_rule rule;
    unsigned chips;
    size_t count;
    struct mil_breach *first, *last;
};

enum mil_trail { MIL_RESHAPED = 1, MIL_SCALED = 2 };

struct mil_checker {
    const struct mil_check_options *options;
    unsigned chips; /* Those that the target stands for. */
    struct mil_check_totals totals;
    struct ir_arena arena;
    struct ir_map group_index;
    IR_VEC(struct mil_breach_group *) groups;

    const struct mil_function *function;
    const struct mil_statement *statement; /* NULL for a port or a whole function. */
    struct ir_loc loc;
    bool *is_static;                  /* By variable id: whether it is known before any run. */
    unsigned char *since_reshape;     /* By variable id: bits of enum mil_trail. */
    struct ir_departures *departures; /* If set, breaches go here and are not reported. */
    struct mil_side *sides;           /* By variable id. */
    const char *blob_path;
    double weight_bytes;
    double size; /* Of the next breach. The largest of a group is reported first. */
};

/* report.c. A breach is at c->loc. It is dropped if the purpose or the target has no use for it. */
void mil_breach_on(struct mil_checker *c, enum ir_rule rule, unsigned chips, const char *format,
                   ...) IR_PRINTF(4, 5);
#define mil_breach(c, rule, ...) mil_breach_on(c, rule, IR_ALL_CHIPS, __VA_ARGS__)
void mil_report_breaches(struct mil_checker *c);

/* validity.c */
void mil_check_definition(struct mil_checker *c, const struct mil_var *var);
void mil_check_use(struct mil_checker *c, const struct mil_var *var);
void mil_check_validity(struct mil_checker *c);

/* weights.c */
void mil_check_blobs(struct mil_checker *c);

/* shapes.c */
void mil_check_shape(struct mil_checker *c, const struct mil_var *var);
void mil_check_ports(struct mil_checker *c);
void mil_check_conv(struct mil_checker *c);
void mil_check_pool(struct mil_checker *c);
void mil_check_product_rank(struct mil_checker *c);

/* departures.c. The last two are for the current statement, during and after its checks. */
bool mil_begin_departures(struct mil_checker *c);
void mil_note_departure(struct mil_checker *c, enum ir_rule rule);
void mil_count_departure(struct mil_checker *c);

/* forms.c */
void mil_check_matmul_form(struct mil_checker *c);
void mil_check_conv_form(struct mil_checker *c);
void mil_check_div(struct mil_checker *c);
void mil_check_add(struct mil_checker *c);
void mil_check_softmax(struct mil_checker *c);
void mil_check_resize(struct mil_checker *c);
void mil_check_softplus(struct mil_checker *c);
void mil_check_shuffle(struct mil_checker *c);
void mil_check_output_form(struct mil_checker *c, const struct mil_var *var);

/* ops.c */
enum mil_opcode mil_producer(const struct mil_var *var); /* Takes NULL. */
void mil_check_op(struct mil_checker *c);

/* The type of a statement's operand, if that is a tensor of at least this rank; else NULL. */
const struct mil_type *mil_operand_type(const struct mil_statement *statement, const char *name,
                                        int least_rank);

#endif
