/* The type rules that ops.def names. Only the op table calls them; see ir_infer. */
#ifndef IR_INFER_H
#define IR_INFER_H

#include "ir/graph.h"

#define OP(id, name, operands, fewest, most, attrs, rule, ...) \
    bool ir_infer_##rule(struct ir_inference *in);
#include "ir/ops.def"
#undef OP

/* What the rules share. Each check fails with a message that starts with the op's name. */

#define ir_refuse(in, ...) (ir_explain_refusal(in, __VA_ARGS__), ir_false())
void ir_explain_refusal(struct ir_inference *in, const char *format, ...) IR_PRINTF(2, 3);

/* The type of an operand, or NULL for one that was left out. */
static inline const struct ir_type *ir_given(const struct ir_inference *in, int index)
{
    return index < in->operand_count ? in->operands[index]->type : NULL;
}

/* The operands from `first` on have one element type. */
bool ir_need_one_dtype(struct ir_inference *in, int first);

/* All operands have one element type, which is f16 or f32. */
bool ir_need_floats(struct ir_inference *in);

/* All operands have one element type, which is not bool. */
bool ir_need_numbers(struct ir_inference *in);

/* An operand, if it is given, has just this type. `what` names it, as in "a bias". */
bool ir_need_operand(struct ir_inference *in, int index, const char *what, struct ir_type wanted);

/* `*axis` names an axis of `type`. Makes it count from the front. */
bool ir_need_axis(struct ir_inference *in, const struct ir_type *type, int64_t *axis);

/* A list has `count` entries, each from `least` to IR_MAX_DIM. */
bool ir_need_list(struct ir_inference *in, const char *name, const struct ir_ints *list, int count,
                  int64_t least);

#endif
