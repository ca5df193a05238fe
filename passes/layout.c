/* Chooses the order in which a kernel holds each value: channels first, as the engine wants.
 *
 * A product with a fixed weight becomes a 1x1 conv of [B, C, 1, S]. From there on, each op runs on
 * its operands in whatever order they are held, and a reshape or a transpose only changes our note
 * of that order (common/order.h). So the transposes that split and join heads vanish, and a matmul
 * takes up the rest in its flags. Data moves only for an op that needs a value as the source had
 * it. Every op computes what it did, from the same elements.
 *
 * The rewrite of a kernel is a trial, kept if the convs gain more than new transposes cost. */
#include "passes/layout/layout.h"
#include "passes/pass.h"

static bool is_along_one_axis(const struct ir_op *op)
{
    return op->opcode == IR_SOFTMAX || op->opcode == IR_LAYER_NORM || op->opcode == IR_RMS_NORM;
}

/* Tells an operand where its reader would have the channels. */
static void hand_wish_on(struct layout *l, const struct ir_op *op, const struct ir_op *x)
{
    struct layout_channels wanted = l->wanted[op->id];
    bool joins = op->opcode == IR_PAD ||
                 (op->opcode == IR_CONCAT && !pass_obeys(l->cx, IR_RULE_LAST_AXIS_CONCAT));
    int axis = pass_axis_of_stride(op->type, wanted.stride);
    if (op->opcode == IR_TRANSPOSE || joins) {
        int from = joins ? axis : (int)op->attrs->transpose.perm.at[axis];
        if (x->type->dims[from] != op->type->dims[axis])
            return;
        wanted.stride = wanted.stride / ir_type_span(op->type, axis + 1, op->type->rank) *
                        ir_type_span(x->type, from + 1, x->type->rank);
    } else if (op->opcode != IR_RESHAPE &&
               !((ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE) || is_along_one_axis(op)) &&
                 ir_shape_equal(x->type, op->type))) {
        return;
    }
    l->wanted[x->id] = wanted;
}

static void find_wishes(struct layout *l, struct ir_region *kernel)
{
    ir_for_each_op_reverse (op, kernel) {
        struct layout_projection p;
        if (layout_match_projection(l->cx, op, &p) && layout_row_count(&p) > 1) {
            const struct ir_type *type = p.x->type;
            l->wanted[p.x->id] = (struct layout_channels){
                type->dims[p.axis], ir_type_span(type, p.axis + 1, type->rank)};
        }
        for (int i = 0; l->wanted[op->id].size && i < op->operand_count; i++)
            hand_wish_on(l, op, ir_operand(op, i));
    }
}

/* Other types are at the kernel's edge, where only a cast may touch them. */
static bool is_engine_value(const struct ir_op *value, const struct ir_region *kernel)
{
    return value->type->dtype == IR_F16 ||
           (value->type->dtype == IR_BOOL && (value->region == kernel || ir_is_static(value)));
}

static void lay_out(struct layout *l, struct ir_op *op)
{
    for (int i = -1; i < op->operand_count; i++)
        if (!is_engine_value(i < 0 ? op : ir_operand(op, i), op->region))
            return;
    union ir_attrs attrs = op->attrs ? *op->attrs : (union ir_attrs){0};
    const struct pass_view *view;
    struct layout_projection p;
    if (layout_match_projection(l->cx, op, &p))
        layout_project(l, op, &p);
    else if (op->opcode == IR_MATMUL)
        layout_multiply(l, op);
    else if (op->opcode == IR_TRANSPOSE && op->type->dtype == IR_F16)
        layout_transpose(l, op);
    else if (op->opcode == IR_RESHAPE && (view = pass_replacing_view(&l->trial, ir_operand(op, 0))))
        pass_replace_by_view(&l->trial, op, view->stored, &view->order);
    else if (ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE) && op->opcode != IR_PRELU)
        layout_elementwise(l, op); /* MIL ties the slopes of a prelu to axis 1. */
    else if (ir_opcode_is(op->opcode, IR_OP_REDUCES))
        layout_reduce(l, op);
    else if (op->opcode == IR_SOFTMAX)
        layout_along_axis(l, op, &attrs, &attrs.softmax.axis);
    else if (is_along_one_axis(op))
        layout_along_axis(l, op, &attrs, &attrs.norm.axis);
    else if (op->opcode == IR_SLICE)
        layout_along_axis(l, op, &attrs, &attrs.slice.axis);
    else if (op->opcode == IR_CONCAT)
        layout_along_axis(l, op, &attrs, &attrs.concat.axis);
    else if (op->opcode == IR_PAD)
        layout_pad(l, op);
    else if (op->opcode == IR_TILE)
        layout_tile(l, op);
}

static void restore_for_readers(struct layout *l, struct ir_op *op)
{
    if (pass_replacing_view(&l->trial, op)) {
        ir_for_each_use (use, op)
            if (use->user->region != op->region)
                pass_restore_for(&l->trial, use);
        return;
    }
    for (int i = 0; i < op->operand_count; i++)
        if (pass_replacing_view(&l->trial, ir_operand(op, i)))
            pass_restore_for(&l->trial, &op->operands[i]);
}

static void lay_out_kernel(struct layout *l, struct ir_region *kernel)
{
    struct pass_context *cx = l->cx;
    l->trial = pass_trial_begin(cx, kernel);
    l->conv_count = 0;
    l->gain_elements = 0;
    find_wishes(l, kernel);
    ir_for_each_op (op, kernel) {
        if (cx->graph->arena.failed)
            return;
        ir_build_before(cx->b, op);
        lay_out(l, op);
        restore_for_readers(l, op);
    }
    bool gains = l->gain_elements > l->trial.transposed_elements;
    if (gains && l->conv_count)
        pass_remark(cx, kernel->loc,
                    "%d projection%s channels first, as 1x1 convs [channels-first]", l->conv_count,
                    l->conv_count == 1 ? " runs" : "s run");
    else if (gains)
        pass_remark(cx, kernel->loc, "transposes are moved together, and cancel");
    else if (l->conv_count)
        pass_remark(cx, kernel->loc, "the layout stays: convs would not pay for their transposes");
    pass_trial_end(&l->trial, gains);
}

static bool may_gain(struct pass_context *cx, struct ir_region *kernel)
{
    ir_for_each_op (op, kernel) {
        struct layout_projection p;
        if (op->opcode == IR_TRANSPOSE ||
            (layout_match_projection(cx, op, &p) && layout_row_count(&p) > 1))
            return true;
    }
    return false;
}

static void run(struct pass_context *cx)
{
    struct layout l = {.cx = cx};
    if (!pass_obeys(cx, IR_RULE_CHANNELS_FIRST))
        return;
    size_t wanted_count = 0;
    ir_for_each_region (region, cx->graph) {
        if (region->kind != IR_REGION_KERNEL || pass_has_ports(region) || !may_gain(cx, region))
            continue;
        if (wanted_count < cx->graph->op_id_limit) { /* A kernel reads what earlier ones built. */
            wanted_count = 2 * (size_t)cx->graph->op_id_limit;
            l.wanted = pass_alloc(cx, wanted_count, sizeof *l.wanted);
        }
        if (l.wanted)
            lay_out_kernel(&l, region);
    }
}

const struct pass pass_layout = {
    "layout", "Holds activations channels first, makes projections convs, and cancels transposes.",
    .run = run, .triggers = PASS_TRIGGERS(IR_TRANSPOSE, IR_MATMUL, IR_LINEAR)};
