/* Reads the parameters of a statement, as tensors or as numbers that are known now. */
#include "ir/mil/import/importer.h"
#include "ir/support/fp16.h"

#include <inttypes.h>

void *mil_scratch(struct mil_importer *im, int64_t count, size_t item_bytes)
{
    void *memory = ir_arena_array(&im->scratch, count > 0 ? (size_t)count : 1, item_bytes);
    if (!memory)
        mil_reject(im, MIL_UNSUPPORTED, "out of memory");
    return memory;
}

struct ir_op *mil_built(struct mil_importer *im, struct ir_op *op)
{
    if (op == im->b.graph->poison) /* The builder has given its reason, unless memory ran out. */
        mil_reject(im, MIL_UNSUPPORTED, "out of memory");
    return op;
}

static const struct mil_var *defined(struct mil_importer *im, const struct mil_var *var)
{
    if (!var->type)
        mil_reject(im, MIL_MALFORMED, "'%s' is not defined", var->name);
    return var;
}

const struct mil_var *mil_required(struct mil_importer *im, const char *name)
{
    uint32_t count;
    const struct mil_arg *arg = mil_find_arg(im->statement, name, &count);
    if (!arg)
        mil_reject(im, MIL_MALFORMED, "'%s' needs its parameter '%s'", im->statement->op_name,
                   name);
    if (count > 1)
        mil_reject(im, MIL_INVALID, "'%s' takes one operand, found %u", name, count);
    return defined(im, arg->var);
}

static struct ir_type convert_type(struct mil_importer *im, const struct mil_type *type)
{
    struct ir_type converted;
    struct ir_error err;
    if (!mil_type_to_ir(type, &converted, &err))
        mil_reject(im, MIL_UNSUPPORTED, "%s", err.message);
    return converted;
}

static const struct mil_type *declared_result(struct mil_importer *im, uint32_t index)
{
    if (index >= im->statement->result_count)
        mil_reject(im, MIL_INVALID, "'%s' gives more results than the %u that are declared",
                   im->statement->op_name, im->statement->result_count);
    return im->statement->results[index].type;
}

struct ir_type mil_result_type(struct mil_importer *im, uint32_t index)
{
    return convert_type(im, declared_result(im, index));
}

enum ir_dtype mil_result_dtype(struct mil_importer *im, uint32_t index)
{
    struct mil_type element = *declared_result(im, index);
    if (element.kind == MIL_TENSOR && element.rank <= IR_MAX_RANK)
        element.rank = 0;
    return convert_type(im, &element).dtype;
}

static const char *name_of(const struct mil_importer *im, const struct mil_var *var)
{
    return var->name                     ? var->name
           : im->statement->result_count ? im->statement->results[0].name
                                         : "constant";
}

static void read_blob(struct mil_importer *im, const struct mil_var *var, struct mil_elements *out)
{
    const struct mil_blob_reader *reader = im->options ? &im->options->blobs : NULL;
    const void *data = NULL;
    struct ir_error err;
    if (reader && reader->read &&
        !reader->read(reader->user, &var->value->blob, var->type, &data, &err))
        mil_reject(im, MIL_INVALID, "constant '%s': %s", name_of(im, var), err.message);
    out->bytes = data;
    out->absent = !data;
}

/* A constant is not what its statement declares. The checker says so at that statement. */
static void check_constant(struct mil_importer *im, const struct mil_var *var)
{
    const struct mil_value *value = var->value;
    int64_t count = mil_type_count(var->type);
    if (value->kind != MIL_NUMBERS && value->kind != MIL_BLOB)
        mil_reject(im, MIL_INVALID, "expected numbers, found %s", mil_spell_type(var->type).text);
    if (!mil_type_equal(value->type, var->type) || count < 0 ||
        (value->kind == MIL_NUMBERS && (int64_t)value->count != count))
        mil_reject(im, MIL_MALFORMED, "the value of '%s' does not fit its type, %s",
                   name_of(im, var), mil_spell_type(var->type).text);
}

struct mil_elements mil_elements_of(struct mil_importer *im, const struct mil_var *var)
{
    struct mil_elements elements = {var->type, mil_type_count(var->type),
                                    .stored_as = var->type->scalar};
    if (var->value) {
        check_constant(im, var);
        if (var->value->kind == MIL_NUMBERS)
            elements.numbers = var->value->numbers;
        else if (ir_encodings[elements.stored_as].kind != IR_NUMBER_FLOAT ||
                 elements.stored_as == IR_STORE_F16 || elements.stored_as == IR_STORE_F32)
            read_blob(im, var, &elements);
        else
            mil_reject(im, MIL_UNSUPPORTED, "cannot read %s", mil_spell_type(var->type).text);
        return elements;
    }
    const struct ir_op *op = mil_value_of(im, var);
    elements.absent = op->opcode == IR_WEIGHT;
    if (op->opcode == IR_CONST)
        elements.bytes = op->attrs->constant.data;
    else if (!elements.absent)
        mil_reject(im, MIL_UNSUPPORTED, "'%s' is known only at run time", var->name);
    elements.stored_as = ir_storage_of(op->type->dtype);
    return elements;
}

double mil_element(const struct mil_elements *elements, int64_t index)
{
    if (elements->numbers)
        return elements->numbers[index];
    return ir_storage_load(elements->stored_as, elements->bytes, index);
}

bool mil_is_weight(const struct mil_var *var, struct ir_type *out_type)
{
    struct ir_error ignored;
    return var->value && var->value->kind == MIL_BLOB &&
           mil_type_to_ir(var->type, out_type, &ignored) &&
           var->type->scalar == ir_storage_of(out_type->dtype);
}

/* No name in MIL has a '#'. */
const char *mil_weight_name(struct ir_arena *arena, const struct mil_statement *statement,
                            const struct mil_var *var)
{
    const char *owner = statement->result_count ? statement->results[0].name : "constant";
    return var->name ? var->name : ir_arena_printf(arena, "%s#%u", owner, var->id);
}

static struct ir_op *new_weight(struct mil_importer *im, const char *name,
                                const struct ir_type *type)
{
    union ir_attrs attrs = {.weight = {.name = name, .type = *type}};
    return mil_built(im, ir_build(&im->b, IR_WEIGHT, NULL, 0, &attrs));
}

struct ir_op *mil_blob_weight(struct mil_importer *im, const char *name, const struct ir_type *type,
                              enum ir_storage storage, const struct mil_value *value)
{
    struct mil_weight weight = {new_weight(im, name, type), value, storage};
    if (!ir_vec_push(&im->weights, weight))
        mil_reject(im, MIL_UNSUPPORTED, "out of memory");
    return weight.op;
}

/* A named weight in place of a constant whose blob file is absent. */
struct ir_op *mil_stand_in(struct mil_importer *im, const struct mil_var *var)
{
    if (im->options && !im->options->allow_absent_blobs)
        mil_reject(im, MIL_UNSUPPORTED, "the blob file of '%s' is absent", name_of(im, var));
    struct ir_type type = convert_type(im, var->type);
    return new_weight(im, mil_weight_name(&im->scratch, im->statement, var), &type);
}

static struct ir_op *import_constant(struct mil_importer *im, const struct mil_var *var)
{
    check_constant(im, var);
    struct ir_type type = convert_type(im, var->type);
    if (mil_is_weight(var, &type))
        return mil_blob_weight(im, mil_weight_name(&im->scratch, im->statement, var), &type,
                               var->type->scalar, var->value);
    struct mil_elements elements = mil_elements_of(im, var);
    if (elements.absent)
        return mil_stand_in(im, var);
    void *data = mil_scratch(im, elements.count, ir_dtype_bytes(type.dtype));
    for (int64_t i = 0; i < elements.count; i++)
        ir_store_element(type.dtype, data, i, mil_element(&elements, i));
    return mil_built(im, ir_constant(&im->b, &type, data));
}

static bool is_empty(struct mil_importer *im, const struct mil_var *var)
{
    return im->empty[defined(im, var)->id] || mil_type_count(var->type) == 0;
}

/* A constant becomes an op only when it is used as a tensor, so parameters leave none behind. */
struct ir_op *mil_value_of(struct mil_importer *im, const struct mil_var *var)
{
    struct ir_op **value = &im->values[defined(im, var)->id];
    if (is_empty(im, var))
        mil_reject(im, MIL_UNSUPPORTED, "'%s' has no elements", name_of(im, var));
    if (!*value && var->value) {
        *value = import_constant(im, var);
        if (var->def) {
            (*value)->loc = var->def->loc;
            (*value)->name = ir_arena_strdup(&im->b.graph->arena, var->name);
        }
    }
    if (!*value)
        mil_reject(im, MIL_DEPENDENT, "'%s' was not imported", var->name);
    im->read_integers |= !ir_dtype_is_float((*value)->type->dtype);
    return *value;
}

struct ir_op *mil_tensor(struct mil_importer *im, const char *name)
{
    return mil_value_of(im, mil_required(im, name));
}

struct ir_op **mil_tensors(struct mil_importer *im, const char *name, int *out_count)
{
    uint32_t count;
    const struct mil_arg *args = mil_find_arg(im->statement, name, &count);
    if (!args)
        mil_required(im, name);
    struct ir_op **values = (struct ir_op **)mil_scratch(im, count, sizeof(void *));
    *out_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (im->statement->opcode != MIL_CONCAT || !is_empty(im, args[i].var))
            values[(*out_count)++] = mil_value_of(im, args[i].var);
    }
    if (*out_count == 0)
        mil_reject(im, MIL_EMPTY, "it joins nothing");
    return values;
}

struct ir_op *mil_weight_for(struct mil_importer *im, const char *name, const struct ir_op *x)
{
    if (!mil_operand(im->statement, name))
        return NULL;
    struct ir_op *weight = mil_tensor(im, name);
    if (im->opset >= 17 && ir_is_static(weight) && ir_dtype_is_float(weight->type->dtype))
        return mil_built(im, ir_cast(&im->b, weight, x->type->dtype));
    return weight;
}

static struct mil_elements known_elements(struct mil_importer *im, const char *name)
{
    struct mil_elements elements = mil_elements_of(im, mil_required(im, name));
    if (elements.absent)
        mil_reject(im, MIL_UNSUPPORTED, "'%s' comes from a blob file that is absent", name);
    return elements;
}

/* Whether a parameter is absent, and MIL has a meaning for that. */
static bool may_default(const struct mil_importer *im, const char *name)
{
    struct mil_parameter parameter;
    return !mil_operand(im->statement, name) &&
           mil_find_parameter(im->statement->opcode, name, &parameter) &&
           (parameter.has_default || parameter.optional);
}

double mil_real(struct mil_importer *im, const char *name, double otherwise)
{
    if (may_default(im, name))
        return otherwise;
    struct mil_elements elements = known_elements(im, name);
    if (elements.count != 1)
        mil_reject(im, MIL_INVALID, "'%s' must be one number, found %s", name,
                   mil_spell_type(elements.type).text);
    return mil_element(&elements, 0);
}

int64_t mil_whole(struct mil_importer *im, double number)
{
    if (!(number >= INT32_MIN && number <= INT32_MAX) || number != floor(number))
        mil_reject(im, MIL_INVALID, "expected an int32, found %g", number);
    return (int64_t)number;
}

int64_t mil_int(struct mil_importer *im, const char *name, int64_t otherwise)
{
    return mil_whole(im, mil_real(im, name, (double)otherwise));
}

struct ir_ints mil_ints(struct mil_importer *im, const char *name)
{
    struct ir_ints ints = {0};
    if (may_default(im, name))
        return ints;
    struct mil_elements elements = known_elements(im, name);
    if (elements.count > (int64_t)IR_COUNT_OF(ints.at))
        mil_reject(im, MIL_UNSUPPORTED, "'%s' has %" PRId64 " entries", name, elements.count);
    for (; ints.count < elements.count; ints.count++)
        ints.at[ints.count] = mil_whole(im, mil_element(&elements, ints.count));
    return ints;
}

struct ir_ints mil_ints_of(struct mil_importer *im, const char *name, int count, int64_t otherwise)
{
    struct ir_ints ints = mil_ints(im, name);
    if (mil_operand(im->statement, name) && ints.count != count)
        mil_reject(im, MIL_INVALID, "'%s' needs %d entries in '%s', found %s",
                   im->statement->op_name, count, name, ir_spell_list(ints.at, ints.count).text);
    while (ints.count < count)
        ints.at[ints.count++] = otherwise;
    return ints;
}

int mil_axis(struct mil_importer *im, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        mil_reject(im, MIL_INVALID, "'%s' has no axis %" PRId64 " among %d", im->statement->op_name,
                   axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

int mil_choice(struct mil_importer *im, const char *name, const char *const *choices)
{
    if (!mil_operand(im->statement, name))
        return 0;
    mil_required(im, name);
    const char *given = mil_string(im->statement, name);
    if (!given)
        mil_reject(im, MIL_INVALID, "'%s' must be a constant string", name);
    for (int i = 0; choices[i]; i++) {
        if (strcmp(choices[i], given) == 0)
            return i;
    }
    mil_reject(im, MIL_INVALID, "'%s' has no %s \"%s\"", im->statement->op_name, name, given);
}

void mil_need_rank(struct mil_importer *im, const struct ir_op *x, int least, int most)
{
    if (x->type->rank < least || x->type->rank > most)
        mil_reject(im, x->type->rank < least ? MIL_INVALID : MIL_UNSUPPORTED,
                   "'%s' needs at %s %d axes, found %s", im->statement->op_name,
                   x->type->rank < least ? "least" : "most", x->type->rank < least ? least : most,
                   ir_spell_type(x->type).text);
}

void mil_need_unroll(struct mil_importer *im, int64_t pieces)
{
    if (pieces > MIL_MAX_UNROLL)
        mil_reject(im, MIL_UNSUPPORTED, "it would unroll into more than %d pieces", MIL_MAX_UNROLL);
}

struct ir_op *mil_splat(struct mil_importer *im, const struct ir_type *type, double number)
{
    int64_t count = ir_type_count(type);
    mil_need_unroll(im, count / MIL_MAX_UNROLL);
    void *data = mil_scratch(im, count, ir_dtype_bytes(type->dtype));
    for (int64_t i = 0; i < count; i++)
        ir_store_element(type->dtype, data, i, number);
    return mil_built(im, ir_constant(&im->b, type, data));
}

bool mil_is_known(struct mil_importer *im, const char *name)
{
    const struct mil_var *var = mil_operand(im->statement, name);
    return !var || var->value || mil_value_of(im, var)->opcode == IR_CONST;
}
