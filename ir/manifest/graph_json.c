#include "ir/manifest/graph_json.h"

#include "ir/build.h"
#include "ir/diag/error.h"
#include "ir/format/json.h"

#include <math.h>
#include <stdlib.h>

static const char hex_digits[] = "0123456789abcdef";

static json_t *real_to_json(double value)
{
    if (isfinite(value))
        return json_real(value);
    if (isnan(value))
        return json_string("nan");
    return json_string(value < 0 ? "-inf" : "inf");
}

static bool real_from_json(const json_t *attrs, const char *key, double *out, struct ir_error *err)
{
    static const char *const names[] = {"inf", "-inf", "nan", NULL};
    static const double values[] = {INFINITY, -INFINITY, NAN};
    const json_t *json = json_object_get(attrs, key);
    int choice = 0;
    if (json_is_string(json) ? !ir_json_choice(attrs, key, names, &choice, err)
                             : !json_is_number(json))
        return ir_fail(err, "'%s' must be a number", key);
    *out = json_is_string(json) ? values[choice] : json_number_value(json);
    return true;
}

static json_t *data_to_json(const union ir_attrs *attrs)
{
    size_t size = ir_type_bytes(&attrs->constant.type);
    const unsigned char *bytes = attrs->constant.data;
    char *hex = malloc(2 * size);
    for (size_t i = 0; hex && i < size; i++) {
        hex[2 * i] = hex_digits[bytes[i] >> 4];
        hex[2 * i + 1] = hex_digits[bytes[i] & 15];
    }
    json_t *json = json_stringn_nocheck(hex, 2 * size);
    free(hex);
    return json;
}

/* A constant's type comes ahead of its data in the table, and so has been read. */
static bool data_from_json(const json_t *attrs, const char *key, union ir_attrs *out,
                           struct ir_arena *scratch, struct ir_error *err)
{
    const char *hex;
    size_t size = ir_type_bytes(&out->constant.type);
    if (!ir_json_string(attrs, key, &hex, err))
        return false;
    if (strlen(hex) != 2 * size || strspn(hex, hex_digits) != 2 * size)
        return ir_fail(err, "'%s' must be %zu hexadecimal digits", key, 2 * size);
    unsigned char *bytes = ir_arena_alloc(scratch, size);
    if (!bytes)
        return ir_fail_memory(err);
    for (size_t i = 0; i < 2 * size; i++)
        bytes[i / 2] =
            (unsigned char)(bytes[i / 2] * 16 + (strchr(hex_digits, hex[i]) - hex_digits));
    out->constant.data = bytes;
    return true;
}

static json_t *attr_to_json(const union ir_attrs *attrs, const struct ir_attr_info *field)
{
    const void *at = ir_attr_field(attrs, field);
    switch (field->kind) {
    case IR_ATTR_INT:
        return json_integer(*(const int64_t *)at);
    case IR_ATTR_REAL:
        return real_to_json(*(const double *)at);
    case IR_ATTR_BOOL:
        return json_boolean(*(const bool *)at);
    case IR_ATTR_INTS:
        return ir_json_from_ints(((const struct ir_ints *)at)->at,
                                 ((const struct ir_ints *)at)->count);
    case IR_ATTR_STRING:
        return json_string(*(const char *const *)at);
    case IR_ATTR_CHOICE:
        return json_string(field->choices[*(const int *)at]);
    case IR_ATTR_DTYPE:
        return json_string(ir_dtype_name(*(const enum ir_dtype *)at));
    case IR_ATTR_TYPE:
        return ir_json_with_type(json_object(), at);
    case IR_ATTR_DATA:
        break;
    }
    return data_to_json(attrs);
}

static bool attr_from_json(const json_t *attrs, const struct ir_attr_info *field,
                           union ir_attrs *out, struct ir_arena *scratch, struct ir_error *err)
{
    const char *key = field->name;
    const json_t *json = json_object_get(attrs, key);
    void *at = ir_attr_field(out, field);
    if (!json)
        return !field->required || ir_fail(err, "'%s' is missing", key);
    switch (field->kind) {
    case IR_ATTR_INT:
        return ir_json_int(attrs, key, -IR_MAX_ELEMENTS, IR_MAX_ELEMENTS, at, err);
    case IR_ATTR_REAL:
        return real_from_json(attrs, key, at, err);
    case IR_ATTR_BOOL:
        *(bool *)at = json_is_true(json);
        return json_is_boolean(json) || ir_fail(err, "'%s' must be true or false", key);
    case IR_ATTR_INTS:
        return ir_json_ints(attrs, key, at, err);
    case IR_ATTR_STRING:
        return ir_json_string(attrs, key, at, err);
    case IR_ATTR_CHOICE:
        return ir_json_choice(attrs, key, field->choices, at, err);
    case IR_ATTR_DTYPE:
        return ir_json_dtype(attrs, key, at, err);
    case IR_ATTR_TYPE:
        return ir_json_type(json, at, err);
    case IR_ATTR_DATA:
        break;
    }
    return data_from_json(attrs, key, out, scratch, err);
}

/* Adds an op's members to an object. */
static json_t *with_op(json_t *json, const struct ir_op *op, const uint32_t *positions)
{
    const struct ir_op_info *info = &ir_op_table[op->opcode];
    json = ir_json_with(json, "op", json_string(info->name));
    if (op->operand_count) {
        json_t *operands = json_array();
        for (int i = 0; i < op->operand_count; i++)
            operands = ir_json_with_item(operands, json_integer(positions[ir_operand(op, i)->id]));
        json = ir_json_with(json, "operands", operands);
    }
    if (info->attrs->count) {
        json_t *attrs = json_object();
        for (int i = 0; i < info->attrs->count; i++) {
            const struct ir_attr_info *field = &info->attrs->fields[i];
            attrs = ir_json_with(attrs, field->name, attr_to_json(op->attrs, field));
        }
        json = ir_json_with(json, "attrs", attrs);
    }
    return json;
}

json_t *ir_op_to_json(const struct ir_op *op, const uint32_t *positions)
{
    return with_op(json_object(), op, positions);
}

/* The words of format 1. These lists never change. */
static const char format_1_ops[] =
    " add sub mul div pow maximum minimum greater less equal select neg abs exp log sqrt rsqrt tanh"
    " sigmoid relu silu erf gelu clip cast sin cos reduce_sum reduce_mean reduce_max softmax"
    " rms_norm layer_norm conv conv_transpose matmul linear sdpa reshape transpose tile pad slice"
    " concat gather scatter_add range ";
static const char format_1_attrs[] =
    " mode min max dtype axes keep_dims axis eps strides pad dilations groups transpose_x"
    " transpose_y causal shape perm reps value start size ";

static bool lists(const char *words, const char *word)
{
    const char *at = words;
    while ((at = strstr(at + 1, word)) && (at[-1] != ' ' || at[strlen(word)] != ' '))
        continue;
    return at != NULL;
}

bool ir_op_is_of_format_1(const struct ir_op *op)
{
    const struct ir_op_info *info = &ir_op_table[op->opcode];
    bool is_old = lists(format_1_ops, info->name);
    for (int i = 0; is_old && i < info->attrs->count; i++) {
        const struct ir_attr_info *field = &info->attrs->fields[i];
        if (lists(format_1_attrs, field->name))
            continue;
        json_t *value = attr_to_json(op->attrs, field);
        json_t *usual = attr_to_json(&info->attrs->defaults, field);
        is_old = json_equal(value, usual);
        json_decref(value);
        json_decref(usual);
    }
    /* These took only floats then, or only numbers. */
    enum ir_dtype last =
        op->operand_count ? ir_operand(op, op->operand_count - 1)->type->dtype : IR_F32;
    return is_old && !(op->opcode == IR_POW && last == IR_I32) &&
           !((op->opcode == IR_EQUAL || op->opcode == IR_SDPA) && last == IR_BOOL);
}

static json_t *describe_op(const struct ir_op *op, const uint32_t *positions)
{
    json_t *json = with_op(json_pack("{sI}", "id", (json_int_t)positions[op->id]), op, positions);
    json = ir_json_with_type(json, op->type);
    if (op->name)
        json = ir_json_with(json, "name", ir_json_from_label(op->name));
    if (op->loc.source)
        json = ir_json_with(json, "loc",
                            json_pack("[oII]", ir_json_from_label(op->loc.source->path),
                                      (json_int_t)op->loc.line, (json_int_t)op->loc.column));
    return json;
}

bool ir_graph_write_json(const struct ir_graph *graph, struct ir_text *out, struct ir_error *err)
{
    static const char *const kinds[] = {
        [IR_REGION_SOURCES] = "sources", [IR_REGION_DERIVED] = "weights",
        [IR_REGION_KERNEL] = "kernel",   [IR_REGION_HOST] = "host",
        [IR_REGION_GLUE] = "glue",       [IR_REGION_OUTPUTS] = "outputs",
    };
    uint32_t *positions = calloc(graph->op_id_limit + 1, sizeof *positions);
    if (!positions)
        return ir_fail_memory(err);
    uint32_t count = 0;
    ir_text_puts(out, "{\"graph\": ");
    ir_json_append(out, ir_json_from_label(graph->name));
    ir_text_puts(out, ", \"regions\": [");
    ir_for_each_region (region, graph) {
        ir_text_printf(out, "\n  {\"kind\": \"%s\", \"name\": ", kinds[region->kind]);
        ir_json_append(out, region->name ? ir_json_from_label(region->name) : json_null());
        ir_text_puts(out, ", \"ops\": [");
        ir_for_each_op (op, region) {
            positions[op->id] = count++;
            ir_json_append_line(out, op != region->first, 4, describe_op(op, positions));
        }
        ir_text_puts(out, region->next ? "]}," : "]}");
    }
    ir_text_puts(out, "\n]}");
    free(positions);
    return ir_json_check_written(out, err);
}

static bool read_opcode(const json_t *json, enum ir_opcode *out, struct ir_error *err)
{
    const char *name;
    if (!ir_json_string(json, "op", &name, err))
        return false;
    if (!ir_opcode_from_name(name, out))
        return ir_fail(err, "there is no op named '%s'", name);
    return (*out != IR_INPUT && *out != IR_OUTPUT && !ir_opcode_is(*out, IR_OP_PORT)) ||
           ir_fail(err, "'%s' cannot take part in a weight's derivation", name);
}

static struct ir_op *build_op(struct ir_graph *graph, const json_t *json,
                              struct ir_op *const *earlier, size_t earlier_count,
                              struct ir_arena *scratch, struct ir_error *err)
{
    enum ir_opcode opcode;
    if (!read_opcode(json, &opcode, err))
        return NULL;
    const struct ir_attr_set *set = ir_op_table[opcode].attrs;
    union ir_attrs attrs = set->defaults;
    for (int i = 0; i < set->count; i++) {
        if (!attr_from_json(json_object_get(json, "attrs"), &set->fields[i], &attrs, scratch, err))
            return NULL;
    }

    const json_t *list = json_object_get(json, "operands");
    size_t count = json_array_size(list);
    struct ir_op **operands = ir_arena_array(scratch, count + 1, sizeof(struct ir_op *));
    for (size_t i = 0; operands && i < count; i++) {
        if (!ir_json_is_index(json_array_get(list, i), earlier_count)) {
            ir_error_set(err, "'operands' must be the positions of earlier ops");
            return NULL;
        }
        operands[i] = earlier[json_integer_value(json_array_get(list, i))];
    }

    struct ir_diags diags = ir_diags_into_error(err);
    struct ir_builder builder = {.graph = graph, .diags = &diags, .region = graph->derived};
    struct ir_op *op =
        operands ? ir_build(&builder, opcode, operands, (int)count, &attrs) : graph->poison;
    if (op == graph->poison && !diags.error_count)
        ir_error_set(err, "out of memory");
    return op == graph->poison ? NULL : op;
}

struct ir_op *ir_static_op_from_json(struct ir_graph *graph, const json_t *json,
                                     struct ir_op *const *earlier, size_t earlier_count,
                                     struct ir_error *err)
{
    struct ir_arena scratch = {0};
    struct ir_op *op = build_op(graph, json, earlier, earlier_count, &scratch, err);
    ir_arena_fini(&scratch);
    return op;
}
