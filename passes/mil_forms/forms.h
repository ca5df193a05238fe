/* Ops in terms of others. Each function builds at the cursor, and returns what takes the op's
 * place. For an op in a kernel it builds only what a kernel may hold. */
#ifndef PASSES_MIL_FORMS_FORMS_H
#define PASSES_MIL_FORMS_FORMS_H

#include "passes/common/pass.h"

typedef struct ir_op *pass_form(struct pass_context *cx, const struct ir_op *op);

/* math.c */
pass_form pass_expand_trunc_div, pass_expand_fmod, pass_expand_asinh, pass_expand_acosh,
    pass_expand_hard_swish, pass_log_of_softmax;

/* A batch_norm as arithmetic, a group_norm as an instance_norm, and that as a layer_norm. */
pass_form pass_expand_channel_norm;

/* layout.c */
pass_form pass_pad_border_by_slices, pass_index_a_corner, pass_search_backwards;

/* For an op that MIL has, but not for such operands. Else NULL. */
pass_form pass_fit_operands;

/* pools.c */
pass_form pass_plain_pool; /* With no ceil_mode and no dilation. */
pass_form pass_expand_argmax_pool;

/* sampling.c */
pass_form pass_expand_resize, pass_expand_grid_sample;

/* recurrent.c */
pass_form pass_plain_recurrent;

#endif
