/* Hands one statement to its handler, checks what comes back, and works out small constants. */
#include "ir/eval/eval.h"
#include "ir/mil/import/importer.h"

#include <stdio.h>

/* Ops on constants this small are worked out at once, since they may be shapes. */
#define MAX_FOLDED_ELEMENTS 64
#define MAX_FOLDED_OPERANDS 16

void mil_reject(struct mil_importer *im, enum mil_verdict verdict, const char *format, ...)
{
    if (!im->verdict) {
        va_list args;
        va_start(args, format);
        vsnprintf(im->reason.message, sizeof im->reason.message, format, args);
        va_end(args);
        im->verdict = verdict;
    }
    longjmp(im->escape, 1);
}

struct ir_op *mil_import_none(struct mil_importer *im)
{
    mil_reject(im, MIL_UNSUPPORTED, "anec has nothing to turn this op into");
}

static mil_handler *const handlers[MIL_OPCODE_COUNT] = {
    [MIL_UNKNOWN_OP] = mil_import_none,
#define MIL_OP(id, name, opset, chip, import, parameters) [MIL_##id] = mil_import_##import,
#include "ir/mil/ops.def"
#undef MIL_OP
};

static bool has_declared_shape(const struct mil_type *declared, const struct ir_type *type)
{
    bool fits = declared->rank == type->rank;
    for (int i = 0; fits && i < type->rank; i++)
        fits = declared->dims[i] == MIL_UNKNOWN_DIM || declared->dims[i] == type->dims[i];
    return fits;
}

void mil_set_result(struct mil_importer *im, uint32_t index, struct ir_op *value)
{
    mil_built(im, value);
    enum ir_dtype dtype = mil_result_dtype(im, index);
    const struct mil_var *var = &im->statement->results[index];
    if (dtype != value->type->dtype || !has_declared_shape(var->type, value->type)) {
        struct mil_type given = {MIL_TENSOR, ir_storage_of(value->type->dtype), value->type->rank,
                                 .dims = value->type->dims};
        mil_reject(im, MIL_INVALID, "'%s' is declared %s, but '%s' gives %s", var->name,
                   mil_spell_type(var->type).text, im->statement->op_name,
                   mil_spell_type(&given).text);
    }
    if (!value->name && value->opcode != IR_INPUT)
        value->name = ir_arena_strdup(&im->b.graph->arena, var->name);
    im->values[var->id] = value;
}

static struct ir_op *evaluate(struct mil_importer *im, const struct ir_op *op)
{
    struct ir_tensor operands[MAX_FOLDED_OPERANDS], result = {0}, dense = {0};
    if (op->operand_count > MAX_FOLDED_OPERANDS || ir_type_count(op->type) > MAX_FOLDED_ELEMENTS)
        return NULL;
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_op *x = ir_operand(op, i);
        if (x->opcode != IR_CONST)
            return NULL;
        operands[i] =
            ir_tensor_borrow(x->type, ir_storage_of(x->type->dtype), x->attrs->constant.data);
    }
    struct ir_error err;
    struct ir_op *constant = NULL;
    if (ir_eval_op(op, operands, NULL, &result, &err) &&
        ir_tensor_convert(&result, ir_storage_of(op->type->dtype), &dense, &err))
        constant = ir_constant(&im->b, op->type, dense.data);
    ir_tensor_release(&result);
    ir_tensor_release(&dense);
    return constant;
}

static void fold_from(struct mil_importer *im, struct ir_op *first)
{
    for (struct ir_op *op = first, *next; op; op = next) {
        next = op->next;
        struct ir_op *constant = evaluate(im, op);
        if (!constant)
            continue;
        ir_replace(op, mil_built(im, constant));
        ir_op_erase(op);
        for (uint32_t i = 0; i < im->statement->result_count; i++) {
            struct ir_op **value = &im->values[im->statement->results[i].id];
            *value = *value == op ? constant : *value;
        }
    }
}

static void check_names(struct mil_importer *im)
{
    const struct mil_statement *statement = im->statement;
    for (uint32_t i = 0; i < statement->result_count; i++) {
        if (statement->results[i].redefines && im->options)
            mil_reject(im, MIL_MALFORMED, "'%s' is defined twice", statement->results[i].name);
    }
    struct mil_parameter parameter;
    for (uint32_t i = 0; i < statement->arg_count; i++) {
        const char *name = statement->args[i].name;
        if (name && mil_op_table[statement->opcode].parameters &&
            !mil_find_parameter(statement->opcode, name, &parameter))
            mil_reject(im, MIL_MALFORMED, "'%s' has no parameter '%s'", statement->op_name, name);
    }
}

void mil_import_statement(struct mil_importer *im, const struct mil_statement *statement)
{
    im->statement = statement;
    im->b.loc = statement->loc;
    im->read_integers = false;
    check_names(im);
    if (statement->opcode == MIL_CONST) {
        if (statement->result_count != 1 || !statement->results[0].value)
            mil_reject(im, MIL_MALFORMED, "'const' needs one result and a 'val'");
        return;
    }
    if (statement->result_count == 1 && mil_type_count(statement->results[0].type) == 0)
        return;
    struct ir_op *last = im->b.region->last;
    struct ir_op *first = handlers[statement->opcode](im);
    if (first)
        mil_set_result(im, 0, first);
    for (uint32_t i = 0; i < statement->result_count; i++) {
        if (!im->values[statement->results[i].id])
            mil_reject(im, MIL_INVALID, "'%s' gives fewer results than the %u that are declared",
                       statement->op_name, statement->result_count);
    }
    fold_from(im, last ? last->next : im->b.region->first);
}
