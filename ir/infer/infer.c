/* Type rules for sources and elementwise ops, and the checks that all rules share. */
#include "ir/infer.h"

#include <inttypes.h>
#include <math.h>

void ir_explain_refusal(struct ir_inference *in, const char *format, ...)
{
    struct ir_text reason = {0};
    va_list args;
    va_start(args, format);
    ir_text_vprintf(&reason, format, args);
    va_end(args);
    ir_error_set(in->err, "'%s' %s", ir_op_table[in->opcode].name, ir_text_string(&reason));
    ir_text_fini(&reason);
}

/* The advice must not lead to a cast that loses the numbers. */
static const char *what_to_cast(enum ir_dtype a, enum ir_dtype b)
{
    if (a == IR_BOOL || b == IR_BOOL)
        return "the bool";
    if (a != IR_I32 && b != IR_I32)
        return "one";
    return a == IR_F32 || b == IR_F32 ? "the i32" : "both to f32";
}

bool ir_need_one_dtype(struct ir_inference *in, int first)
{
    const struct ir_type *model = ir_given(in, first);
    for (int i = first + 1; i < in->operand_count; i++)
        if (ir_given(in, i)->dtype != model->dtype)
            return ir_refuse(in, "cannot mix %s and %s; convert %s with 'cast'",
                             ir_spell_type(model).text, ir_spell_type(ir_given(in, i)).text,
                             what_to_cast(model->dtype, ir_given(in, i)->dtype));
    return true;
}

bool ir_need_floats(struct ir_inference *in)
{
    if (!ir_need_one_dtype(in, 0))
        return false;
    return ir_dtype_is_float(ir_given(in, 0)->dtype) ||
           ir_refuse(in, "needs f16 or f32, found %s", ir_spell_type(ir_given(in, 0)).text);
}

bool ir_need_numbers(struct ir_inference *in)
{
    if (!ir_need_one_dtype(in, 0))
        return false;
    return ir_given(in, 0)->dtype != IR_BOOL ||
           ir_refuse(in, "needs numbers, found %s; convert it with 'cast'",
                     ir_spell_type(ir_given(in, 0)).text);
}

bool ir_need_operand(struct ir_inference *in, int index, const char *what, struct ir_type wanted)
{
    const struct ir_type *found = ir_given(in, index);
    return !found || ir_type_equal(found, &wanted) ||
           ir_refuse(in, "of %s needs %s of %s, found %s", ir_spell_type(ir_given(in, 0)).text,
                     what, ir_spell_type(&wanted).text, ir_spell_type(found).text);
}

bool ir_need_axis(struct ir_inference *in, const struct ir_type *type, int64_t *axis)
{
    if (*axis < -type->rank || *axis >= type->rank)
        return ir_refuse(in, "has no axis %" PRId64 " in %s", *axis, ir_spell_type(type).text);
    if (*axis < 0)
        *axis += type->rank;
    return true;
}

bool ir_need_list(struct ir_inference *in, const char *name, const struct ir_ints *list, int count,
                  int64_t least)
{
    if (list->count != count)
        return ir_refuse(in, "needs %d %s in '%s', found %s", count,
                         count == 1 ? "entry" : "entries", name,
                         ir_spell_list(list->at, list->count).text);
    for (int i = 0; i < count; i++)
        if (list->at[i] < least || list->at[i] > IR_MAX_DIM)
            return ir_refuse(in, "needs '%s' from %" PRId64 " to %d, found %s", name, least,
                             IR_MAX_DIM, ir_spell_list(list->at, count).text);
    return true;
}

static bool need_name(struct ir_inference *in, const char *name)
{
    return (name && *name) || ir_refuse(in, "needs a name that is not empty");
}

bool ir_infer_input(struct ir_inference *in)
{
    in->result = in->attrs->input.type;
    return need_name(in, in->attrs->input.name);
}

bool ir_infer_output(struct ir_inference *in)
{
    in->result = *ir_given(in, 0);
    return need_name(in, in->attrs->output.name);
}

bool ir_infer_weight(struct ir_inference *in)
{
    in->result = in->attrs->weight.type;
    double deviation = in->attrs->weight.deviation;
    if (in->attrs->weight.init != IR_INIT_NORMAL)
        in->attrs->weight.deviation = 0;
    else if (!ir_dtype_is_float(in->result.dtype))
        return ir_refuse(in, "cannot draw %s from a normal distribution",
                         ir_spell_type(&in->result).text);
    else if (!isfinite(deviation) || deviation < 0)
        return ir_refuse(in, "needs a finite deviation of 0 or more, found %g", deviation);
    return need_name(in, in->attrs->weight.name);
}

bool ir_infer_constant(struct ir_inference *in)
{
    in->result = in->attrs->constant.type;
    return in->attrs->constant.data || ir_refuse(in, "needs values");
}

bool ir_infer_range(struct ir_inference *in)
{
    enum { LAST_EXACT = 1 << 24 };
    in->result = (struct ir_type){IR_F32, 1, {in->attrs->range.size}};
    return in->attrs->range.size <= LAST_EXACT ||
           ir_refuse(in, "counts in f32, which is exact only to %d", LAST_EXACT);
}

static bool broadcast_operands(struct ir_inference *in, enum ir_dtype dtype)
{
    in->result = *ir_given(in, 0);
    for (int i = 1; i < in->operand_count; i++) {
        if (ir_given(in, i) == ir_given(in, 0) ||
            ir_broadcast(&in->result, ir_given(in, i), &in->result))
            continue;
        struct ir_type unused;
        int other = ir_broadcast(ir_given(in, 0), ir_given(in, i), &unused) ? 1 : 0;
        return ir_refuse(in, "cannot broadcast %s with %s", ir_spell_type(ir_given(in, other)).text,
                         ir_spell_type(ir_given(in, i)).text);
    }
    in->result.dtype = dtype;
    return true;
}

bool ir_infer_arithmetic(struct ir_inference *in)
{
    return ir_need_numbers(in) && broadcast_operands(in, ir_given(in, 0)->dtype);
}

bool ir_infer_float(struct ir_inference *in)
{
    return ir_need_floats(in) && broadcast_operands(in, ir_given(in, 0)->dtype);
}

bool ir_infer_compare(struct ir_inference *in)
{
    return ir_need_numbers(in) && broadcast_operands(in, IR_BOOL);
}

bool ir_infer_equal(struct ir_inference *in)
{
    return ir_need_one_dtype(in, 0) && broadcast_operands(in, IR_BOOL);
}

bool ir_infer_logic(struct ir_inference *in)
{
    for (int i = 0; i < in->operand_count; i++)
        if (ir_given(in, i)->dtype != IR_BOOL)
            return ir_refuse(in, "needs bool, found %s; compare it with 0",
                             ir_spell_type(ir_given(in, i)).text);
    return broadcast_operands(in, IR_BOOL);
}

bool ir_infer_activation(struct ir_inference *in)
{
    if (!isfinite(in->attrs->activation.alpha) ||
        (in->opcode == IR_HARD_SIGMOID && !isfinite(in->attrs->activation.beta)))
        return ir_refuse(in, "needs finite attributes");
    return ir_infer_float(in);
}

bool ir_infer_select(struct ir_inference *in)
{
    if (ir_given(in, 0)->dtype != IR_BOOL)
        return ir_refuse(in, "needs a bool condition, found %s",
                         ir_spell_type(ir_given(in, 0)).text);
    return ir_need_one_dtype(in, 1) && broadcast_operands(in, ir_given(in, 1)->dtype);
}

bool ir_infer_clip(struct ir_inference *in)
{
    if (!(in->attrs->clip.min <= in->attrs->clip.max))
        return ir_refuse(in, "needs min <= max, found %g and %g", in->attrs->clip.min,
                         in->attrs->clip.max);
    return ir_infer_float(in);
}

bool ir_infer_cast(struct ir_inference *in)
{
    return broadcast_operands(in, in->attrs->cast.dtype);
}
