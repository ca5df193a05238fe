/* Which ops of the IR, with which attributes, MIL can say. The pass mil-forms rewrites the others,
 * and the lowering refuses them. */
#ifndef IR_MIL_FORMS_H
#define IR_MIL_FORMS_H

#include "ir/graph.h"
#include "ir/target/target.h"

/* Ops that another required pass takes apart, such as rms_norm, count as having a form. */
bool mil_has_form(const struct ir_op *op, const struct ir_target *target);

/* Whether MIL has this lstm, gru or rnn, given its gates in MIL's order and its steps forwards. */
bool mil_has_cell(const struct ir_op *op, const struct ir_target *target);

/* Whether each size that a resize gives is a multiple of the one that it takes. */
bool mil_resize_is_whole(const struct ir_op *resize);

#endif
