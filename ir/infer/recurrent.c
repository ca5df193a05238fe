/* The type rule of lstm, gru and rnn. */
#include "ir/infer.h"

#include <math.h>

bool ir_infer_recurrent(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0), *r = ir_given(in, 2);
    bool lstm = in->opcode == IR_LSTM, gru = in->opcode == IR_GRU;
    if (!ir_dtype_is_float(x->dtype) || x->rank != 3)
        return ir_refuse(in, "needs floats of shape [T, N, I], found %s", ir_spell_type(x).text);
    if (!isfinite(in->attrs->recurrent.clip) || in->attrs->recurrent.clip < 0)
        return ir_refuse(in, "needs a finite clip of 0 or more, found %g",
                         in->attrs->recurrent.clip);

    enum ir_dtype dtype = x->dtype;
    int64_t batch = x->dims[1], hidden = ir_row_length(r), rows = hidden * (lstm ? 4 : gru ? 3 : 1);
    struct ir_type state = {dtype, 2, {batch, hidden}};
    in->result = (struct ir_type){dtype, 3, {x->dims[0] + 1 + lstm, batch, hidden}};
    return ir_need_operand(in, 2, "r", (struct ir_type){dtype, 2, {rows, hidden}}) &&
           ir_need_operand(in, 1, "w", (struct ir_type){dtype, 2, {rows, x->dims[2]}}) &&
           ir_need_operand(in, 3, "a bias", (struct ir_type){dtype, 1, {gru ? 2 * rows : rows}}) &&
           ir_need_operand(in, 4, "h", state) && (!lstm || ir_need_operand(in, 5, "c", state)) &&
           ir_need_operand(in, 5 + lstm, "lengths", (struct ir_type){IR_I32, 1, {batch}}) &&
           ir_need_operand(in, 7, "a peephole", (struct ir_type){dtype, 1, {3 * hidden}});
}
