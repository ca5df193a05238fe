/* Rewrites each op that MIL cannot say, as ir/mil/forms.h decides, into ops that it can. Every
 * rewrite is the op's definition written out, so only rounding can differ. */
#include "ir/mil/forms.h"
#include "ir/target/takes.h"
#include "passes/mil_forms/forms.h"
#include "passes/pass.h"

static pass_form *const forms[] = {
    [IR_TRUNC_DIV] = pass_expand_trunc_div,
    [IR_FMOD] = pass_expand_fmod,
    [IR_ASINH] = pass_expand_asinh,
    [IR_ACOSH] = pass_expand_acosh,
    [IR_HARD_SWISH] = pass_expand_hard_swish,
    [IR_LOG_SOFTMAX] = pass_log_of_softmax,
    [IR_BATCH_NORM] = pass_expand_channel_norm,
    [IR_GROUP_NORM] = pass_expand_channel_norm,
    [IR_INSTANCE_NORM] = pass_expand_channel_norm,
    [IR_ARGMAX] = pass_search_backwards,
    [IR_ARGMIN] = pass_search_backwards,
    [IR_MAX_POOL] = pass_plain_pool,
    [IR_AVG_POOL] = pass_plain_pool,
    [IR_ARGMAX_POOL] = pass_expand_argmax_pool,
    [IR_RESIZE] = pass_expand_resize,
    [IR_GRID_SAMPLE] = pass_expand_grid_sample,
    [IR_LSTM] = pass_plain_recurrent,
    [IR_GRU] = pass_plain_recurrent,
    [IR_RNN] = pass_plain_recurrent,
    [IR_PAD_BORDER] = pass_pad_border_by_slices,
    [IR_GATHER_ALONG_AXIS] = pass_index_a_corner,
    [IR_SCATTER_ALONG_AXIS] = pass_index_a_corner,
};

/* The same rewrites serve for forms that MIL has, but the target's engine has not. */
static bool engine_lacks(const struct pass_context *cx, const struct ir_op *op)
{
    return pass_in_kernel(op) &&
           (op->opcode == IR_RESIZE || op->opcode == IR_PAD_BORDER || op->opcode == IR_BATCH_NORM ||
            op->opcode == IR_INSTANCE_NORM) &&
           !ir_target_has(cx->target, op);
}

static struct ir_op *rewrite(struct pass_context *cx, struct ir_op *op)
{
    if (!ir_region_is_program(op->region) || pass_has_ports(op->region))
        return NULL;
    /* MIL's norms take only constants, and a later pass may make inputs of the weights. */
    bool loses_weights = cx->options->weight_input_count > 0 && op->operand_count > 1 &&
                         (op->opcode == IR_BATCH_NORM || op->opcode == IR_INSTANCE_NORM);
    if (op->opcode < IR_COUNT_OF(forms) && forms[op->opcode] &&
        (loses_weights || !mil_has_form(op, cx->target) || engine_lacks(cx, op)))
        return forms[op->opcode](cx, op);
    return pass_in_kernel(op) ? NULL : pass_fit_operands(cx, op);
}

const struct pass pass_mil_forms = {
    "mil-forms", "Writes the ops, and the forms of ops, that MIL lacks with those that it has.",
    .required = true, .rewrite = rewrite};
