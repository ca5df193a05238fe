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

/* A kernel does a resize that MIL or the engine lacks as a product with a matrix for each axis. */
enum { MIL_MAX_RESIZE_MATRIX_ENTRIES = 1 << 26 };

/* Whether a resize stays whole in a kernel, or its matrices are within that limit. */
bool mil_resize_fits_kernel(const struct ir_op *resize, const struct ir_target *target);

#endif
