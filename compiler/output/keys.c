#include "compiler/output/keys.h"

#include <stdlib.h>

static void add_int(struct ir_text *text, int64_t value)
{
    ir_text_append(text, (const char *)&value, sizeof value);
}

static void add_ints(struct ir_text *text, const int64_t *items, int count)
{
    add_int(text, count);
    ir_text_append(text, (const char *)items, (size_t)count * sizeof *items);
}

static void add_digest(struct ir_text *text, struct ir_digest digest)
{
    ir_text_append(text, digest.hex, sizeof digest.hex);
}

static struct ir_digest digest_constant(const struct ir_op *constant)
{
    return ir_digest_of(constant->attrs->constant.data, ir_type_bytes(constant->type));
}

static void add_attr(struct ir_text *text, const struct ir_op *op, const struct ir_attr_info *field)
{
    const void *at = ir_attr_field(op->attrs, field);
    switch (field->kind) {
    case IR_ATTR_INT:
    case IR_ATTR_REAL:
        ir_text_append(text, at, sizeof(int64_t));
        break;
    case IR_ATTR_BOOL:
        add_int(text, *(const bool *)at);
        break;
    case IR_ATTR_INTS:
        add_ints(text, ((const struct ir_ints *)at)->at, ((const struct ir_ints *)at)->count);
        break;
    case IR_ATTR_STRING:
        ir_text_append(text, *(const char *const *)at, strlen(*(const char *const *)at) + 1);
        break;
    case IR_ATTR_CHOICE:
        add_int(text, *(const int *)at);
        break;
    case IR_ATTR_DTYPE:
    case IR_ATTR_TYPE:
        break; /* The result's type says the same. */
    case IR_ATTR_DATA:
        add_digest(text, digest_constant(op));
        break;
    }
}

static void learn(struct output_derivation *all, const struct ir_op *op, struct ir_text *text)
{
    const struct ir_op_info *info = &ir_op_table[op->opcode];
    struct output_derivation *own = &all[op->id];
    own->has_weights = op->opcode == IR_WEIGHT;
    text->length = 0;
    ir_text_puts(text, info->name);
    add_int(text, op->type->dtype);
    add_ints(text, op->type->dims, op->type->rank);
    for (int i = 0; i < info->attrs->count; i++)
        add_attr(text, op, &info->attrs->fields[i]);
    for (int i = 0; i < op->operand_count; i++) {
        const struct output_derivation *operand = &all[ir_operand(op, i)->id];
        add_digest(text, operand->key);
        own->has_weights |= operand->has_weights;
    }
    own->key = ir_digest_of(ir_text_string(text), text->length);
}

struct output_derivation *output_derivations(const struct ir_graph *graph)
{
    struct output_derivation *all = calloc(graph->op_id_limit + 1, sizeof *all);
    if (!all)
        return NULL;
    struct ir_text text = {0};
    ir_for_each_op (op, graph->sources)
        learn(all, op, &text);
    ir_for_each_op (op, graph->derived)
        learn(all, op, &text);
    if (text.failed) {
        free(all);
        all = NULL;
    }
    ir_text_fini(&text);
    return all;
}

const struct ir_op *output_stored_op(const struct ir_op *op, enum ir_storage storage)
{
    while (op->opcode == IR_RESHAPE ||
           (op->opcode == IR_CAST && ir_storage_of(op->type->dtype) == storage &&
            ir_storage_is_float(storage)))
        op = ir_operand(op, 0);
    return op;
}

struct ir_digest output_stored_key(const struct output_derivation *derivations,
                                   const struct ir_op *op, enum ir_storage storage)
{
    struct ir_digest key = op->opcode == IR_CONST ? digest_constant(op) : derivations[op->id].key;
    int64_t dtypes[] = {op->type->dtype, storage};
    char bytes[sizeof key.hex + sizeof dtypes];
    memcpy(bytes, key.hex, sizeof key.hex);
    memcpy(bytes + sizeof key.hex, dtypes, sizeof dtypes);
    return ir_digest_of(bytes, sizeof bytes);
}
