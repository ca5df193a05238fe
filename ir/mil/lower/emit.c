/* Names, statements, and the constants that they share.
 *
 * Every name but a port's ends in its variable's number. That keeps names apart, and clear of
 * MIL's reserved words, with no table of them. A constant is emitted when it is first needed, so
 * none is unused (rule unused-const), and none is written in place (rule named-flags). */
#include "ir/mil/lower/lowering.h"

#include <stdlib.h>

#define MAX_HINT_BYTES 48
#define MAX_INLINE_ELEMENTS 9 /* Larger ones go to the blob file, as with coremltools. */

/* What a constant is found by. Only the used part of `numbers` belongs to the key. */
struct constant_key {
    const struct ir_op *op; /* For a static value that is not inline. */
    int32_t dtype, rank;
    double numbers[IR_MAX_RANK + 2 * IR_MAX_RANK]; /* The shape, then the elements. */
};

void mil_lower_fail(struct mil_lowering *l, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    ir_vreport(l->options->diags, IR_ERROR, l->loc, format, args);
    va_end(args);
    longjmp(l->escape, 1);
}

void mil_lower_begin(struct mil_lowering *l, const struct ir_graph *graph)
{
    l->program = calloc(1, sizeof *l->program);
    l->vars = (struct mil_var **)calloc((size_t)graph->op_id_limit + 1, sizeof(void *));
    if (!l->program || !l->vars)
        mil_lower_fail(l, "out of memory");
    l->program->version = mil_lower_opset(l) < 18 ? "1.0" : "1.3";
    l->program->loc = graph->loc;
}

void *mil_lower_alloc(struct mil_lowering *l, size_t count, size_t item_bytes)
{
    struct ir_arena *arena = &l->program->arena;
    void *memory =
        count > 1 ? ir_arena_array(arena, count, item_bytes) : ir_arena_alloc(arena, item_bytes);
    if (!memory)
        mil_lower_fail(l, "out of memory");
    return memory;
}

static void *keep(struct mil_lowering *l, const void *bytes, size_t size_bytes)
{
    return memcpy(mil_lower_alloc(l, 1, size_bytes), bytes, size_bytes);
}

struct ir_map_entry *mil_lower_entry(struct mil_lowering *l, struct ir_map *map, const void *key,
                                     size_t key_bytes)
{
    struct ir_map_entry *entry = ir_map_insert(map, key, key_bytes);
    if (!entry)
        mil_lower_fail(l, "out of memory");
    if (!entry->value)
        entry->key = keep(l, key, key_bytes);
    return entry;
}

static const struct mil_type *new_type(struct mil_lowering *l, const struct ir_type *type)
{
    const struct ir_type *copy = keep(l, type, sizeof *type);
    struct mil_type result = {
        .scalar = ir_storage_of(type->dtype), .rank = type->rank, .dims = copy->dims};
    return keep(l, &result, sizeof result);
}

const struct mil_type *mil_lower_type(struct mil_lowering *l, const struct ir_type *type)
{
    size_t key_bytes = offsetof(struct ir_type, dims) + (size_t)type->rank * sizeof(int64_t);
    struct ir_map_entry *entry = mil_lower_entry(l, &l->types, type, key_bytes);
    if (!entry->value)
        entry->value = (void *)new_type(l, type);
    return entry->value;
}

const char *mil_lower_name(struct mil_lowering *l, const char *hint, int64_t number)
{
    char name[MAX_HINT_BYTES + sizeof "_4294967295"];
    size_t length = 0;
    if (!*hint || (*hint >= '0' && *hint <= '9'))
        name[length++] = 'v';
    for (; *hint && length < MAX_HINT_BYTES; hint++) {
        char c = *hint;
        bool valid = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
        name[length++] = (char)(valid ? c : '_');
    }
    if (number >= 0) {
        name[length++] = '_';
        size_t first = length++;
        uint32_t digits = (uint32_t)number;
        for (uint32_t rest = digits; rest >= 10; rest /= 10)
            length++;
        for (size_t at = length; at > first; digits /= 10)
            name[--at] = (char)('0' + digits % 10);
    }
    name[length++] = '\0';
    return keep(l, name, length);
}

static struct mil_var *emit(struct mil_lowering *l, enum mil_opcode opcode, size_t arg_count,
                            uint32_t result_count, const char *hint)
{
    struct mil_statement *statement = mil_lower_alloc(l, 1, sizeof *statement);
    struct mil_var *var = mil_lower_alloc(l, result_count, sizeof *var);
    for (uint32_t i = 0; i < result_count; i++) {
        uint32_t id = l->function->var_count++;
        var[i] = (struct mil_var){.name = mil_lower_name(l, hint, id), .def = statement, .id = id};
    }
    l->args.count -= arg_count;
    *statement = (struct mil_statement){
        .opcode = opcode,
        .index = l->function->body.statement_count++,
        .op_name = mil_op_table[opcode].name,
        .label = var->name,
        .loc = l->loc,
        .results = var,
        .args = arg_count
                    ? keep(l, l->args.items + l->args.count, arg_count * sizeof(struct mil_arg))
                    : NULL,
        .result_count = result_count,
        .arg_count = (uint32_t)arg_count,
    };
    *l->link = statement;
    l->link = &statement->next;
    return var;
}

struct mil_var *mil_emit(struct mil_lowering *l, enum mil_opcode opcode, size_t arg_count,
                         const struct mil_type *type, const char *hint)
{
    struct mil_var *var = emit(l, opcode, arg_count, 1, hint);
    var->type = type;
    return var;
}

struct mil_var *mil_emit_results(struct mil_lowering *l, enum mil_opcode opcode, size_t arg_count,
                                 const struct ir_type *types, uint32_t count, const char *hint)
{
    struct mil_var *vars = emit(l, opcode, arg_count, count, hint);
    for (uint32_t i = 0; i < count; i++)
        vars[i].type = mil_lower_type(l, &types[i]);
    return vars;
}

struct mil_var *mil_emit_binary(struct mil_lowering *l, enum mil_opcode opcode, struct mil_var *x,
                                struct mil_var *y, const struct ir_type *type)
{
    mil_add_var(l, "x", x);
    mil_add_var(l, "y", y);
    return mil_emit(l, opcode, 2, mil_lower_type(l, type), mil_op_table[opcode].name);
}

struct mil_var *mil_emit_reshape(struct mil_lowering *l, struct mil_var *x,
                                 const struct ir_type *type)
{
    struct ir_ints shape = ir_shape_of(type);
    mil_add_ints(l, "shape", &shape);
    mil_add_var(l, "x", x);
    return mil_emit(l, MIL_RESHAPE, 2, mil_lower_type(l, type), "reshape");
}

void mil_add_var(struct mil_lowering *l, const char *name, struct mil_var *var)
{
    var->use_count++;
    if (!ir_vec_push(&l->args, (struct mil_arg){name, var}))
        mil_lower_fail(l, "out of memory");
}

static struct mil_var *emit_constant(struct mil_lowering *l, const struct mil_value *value,
                                     const char *hint)
{
    struct mil_var *var = mil_emit(l, MIL_CONST, 0, value->type, hint);
    var->value = value;
    return var;
}

static struct mil_var *emit_numbers(struct mil_lowering *l, const struct ir_type *type,
                                    const double *numbers, const char *hint)
{
    struct mil_value value = {.type = mil_lower_type(l, type),
                              .kind = MIL_NUMBERS,
                              .count = (size_t)ir_type_count(type),
                              .numbers = numbers};
    return emit_constant(l, keep(l, &value, sizeof value), hint);
}

/* Fills in the start of a key, and returns its size once `count` elements are added. */
static size_t begin_key(struct constant_key *key, const struct ir_op *op,
                        const struct ir_type *type, size_t count)
{
    key->op = op;
    key->dtype = (int32_t)type->dtype;
    key->rank = type->rank;
    for (int i = 0; i < type->rank; i++)
        key->numbers[i] = (double)type->dims[i];
    return offsetof(struct constant_key, numbers) + ((size_t)type->rank + count) * sizeof(double);
}

static struct mil_var *small_constant(struct mil_lowering *l, const struct ir_type *type,
                                      const void *data, const char *hint)
{
    struct constant_key key;
    int64_t count = ir_type_count(type);
    size_t key_bytes = begin_key(&key, NULL, type, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        key.numbers[type->rank + i] = ir_load_element(type->dtype, data, i);
    struct ir_map_entry *entry = mil_lower_entry(l, &l->constants, &key, key_bytes);
    const struct constant_key *kept = entry->key;
    if (!entry->value)
        entry->value = emit_numbers(l, type, kept->numbers + type->rank, hint);
    return entry->value;
}

struct mil_var *mil_scalar_var(struct mil_lowering *l, enum ir_dtype dtype, double number,
                               const char *hint)
{
    double storage;
    ir_store_element(dtype, &storage, 0, number);
    return small_constant(l, &(struct ir_type){.dtype = dtype}, &storage, hint);
}

void mil_add_scalar(struct mil_lowering *l, const char *name, enum ir_dtype dtype, double number)
{
    const char *hint = dtype != IR_BOOL ? name : number != 0 ? "true" : "false";
    mil_add_var(l, name, mil_scalar_var(l, dtype, number, hint));
}

void mil_add_bools(struct mil_lowering *l, const char *name, const bool *truths, int count)
{
    mil_add_var(l, name, small_constant(l, &(struct ir_type){IR_BOOL, 1, {count}}, truths, name));
}

void mil_add_ints(struct mil_lowering *l, const char *name, const struct ir_ints *ints)
{
    int32_t data[IR_COUNT_OF(ints->at)];
    for (int i = 0; i < ints->count; i++)
        data[i] = (int32_t)ints->at[i];
    struct ir_type type = {.dtype = IR_I32, .rank = 1, .dims = {ints->count}};
    mil_add_var(l, name, small_constant(l, &type, data, name));
}

void mil_add_zeros(struct mil_lowering *l, const char *name, enum ir_dtype dtype, int64_t count)
{
    struct ir_type type = {.dtype = dtype, .rank = 1, .dims = {count}};
    const double *zeros = mil_lower_alloc(l, (size_t)count, sizeof(double));
    mil_add_var(l, name, emit_numbers(l, &type, zeros, name));
}

void mil_add_string(struct mil_lowering *l, const char *name, const char *string)
{
    static const struct mil_type string_type = {.scalar = IR_STORE_STRING};
    struct ir_map_entry *entry = mil_lower_entry(l, &l->constants, string, strlen(string));
    if (!entry->value) {
        struct mil_value value = {.type = &string_type,
                                  .kind = MIL_STRINGS,
                                  .count = 1,
                                  .strings = keep(l, (const void *)&string, sizeof string)};
        entry->value = emit_constant(l, keep(l, &value, sizeof value), name);
    }
    mil_add_var(l, name, entry->value);
}

void mil_place_blob(struct mil_lowering *l, struct ir_op *op, enum ir_storage storage,
                    struct mil_value *value)
{
    value->kind = MIL_BLOB;
    value->blob.path = "";
    if (l->options->place_blob &&
        !l->options->place_blob(l->options->user, op, storage, &value->blob))
        longjmp(l->escape, 1);
}

static struct mil_var *emit_blob(struct mil_lowering *l, struct ir_op *op,
                                 const struct ir_type *type)
{
    const char *hint = op->opcode == IR_WEIGHT ? op->attrs->weight.name : op->name;
    struct ir_type stored = *type;
    if (type->dtype == IR_BOOL)
        stored.dtype = IR_F16;
    struct mil_value *value = mil_lower_alloc(l, 1, sizeof *value);
    value->type = mil_lower_type(l, &stored);
    mil_place_blob(l, op, value->type->scalar, value);
    struct mil_var *var = emit_constant(l, value, hint ? hint : "weight");
    if (type->dtype != IR_BOOL)
        return var;
    mil_add_var(l, "x", var);
    mil_add_scalar(l, "y", IR_F16, 0);
    return mil_emit(l, MIL_GREATER, 2, mil_lower_type(l, type), "mask");
}

struct mil_var *mil_inline_var(struct mil_lowering *l, const struct ir_type *type, const void *data,
                               const char *hint)
{
    int64_t count = ir_type_count(type);
    double *numbers = mil_lower_alloc(l, (size_t)count, sizeof *numbers);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = ir_load_element(type->dtype, data, i);
    return emit_numbers(l, type, numbers, hint);
}

static struct mil_var *emit_static(struct mil_lowering *l, struct ir_op *op,
                                   const struct ir_type *type)
{
    struct mil_var *compressed = mil_emit_compressed(l, op, type);
    if (compressed)
        return compressed;
    /* Blobs of int32 came with ios18. */
    if (op->opcode != IR_CONST || type->dtype != IR_I32 || mil_lower_opset(l) >= 18)
        return emit_blob(l, op, type);
    return mil_inline_var(l, type, op->attrs->constant.data, op->name ? op->name : "c");
}

static struct mil_var *static_value(struct mil_lowering *l, struct ir_op *op,
                                    const struct ir_type *type)
{
    if (op->opcode == IR_CONST && ir_type_count(type) <= MAX_INLINE_ELEMENTS)
        return small_constant(l, type, op->attrs->constant.data, op->name ? op->name : "c");
    struct constant_key key;
    size_t key_bytes = begin_key(&key, op, type, 0);
    struct mil_var *var = ir_map_find(&l->constants, &key, key_bytes);
    if (!var) {
        var = emit_static(l, op, type);
        mil_lower_entry(l, &l->constants, &key, key_bytes)->value = var;
    }
    return var;
}

struct mil_var *mil_var_of(struct mil_lowering *l, struct ir_op *value)
{
    return ir_is_static(value) ? static_value(l, value, value->type) : l->vars[value->id];
}

void mil_add_operand(struct mil_lowering *l, const char *name, struct ir_op *value)
{
    mil_add_var(l, name, mil_var_of(l, value));
}

void mil_add_optional(struct mil_lowering *l, const char *name, struct ir_op *value)
{
    if (value)
        mil_add_operand(l, name, value);
}

void mil_add_operand_as(struct mil_lowering *l, const char *name, struct ir_op *value,
                        const struct ir_type *type)
{
    if (ir_is_static(value))
        mil_add_var(l, name, static_value(l, value, type));
    else if (ir_shape_equal(value->type, type))
        mil_add_operand(l, name, value);
    else
        mil_add_var(l, name, mil_emit_reshape(l, l->vars[value->id], type));
}
