/* Chooses the order in which a kernel holds each value: channels first, as the engine wants.
 *
 * A product with a fixed weight becomes a 1x1 conv of [B, C, 1, S]. From there on, each op runs on
 * its operands in whatever order they are held, and a reshape or a transpose only changes our note
 * of that order (common/order.h). So the transposes that split and join heads vanish, and a matmul
 * takes up the rest in its flags. Data moves only for an op that needs a value as the source had
 * it. Every op computes what it did, from the same elements.
 *
 * The rewrite of a kernel is a trial, kept if the convs gain more than new transposes cost. */
#include "passes/common/derive.h"
#include "passes/common/ports.h"
#include "passes/common/view.h"
#include "passes/pass.h"

/* Of the axis that a later projection reads as its channels. The size is 0 if there is none. */
struct channels {
    int64_t size, stride;
};

struct layout {
    struct pass_context *cx;
    struct pass_trial trial;
    struct channels *wanted; /* By op id. */
    int conv_count;
    int64_t gain_elements; /* In elements that are not transposed. */
};

/* y = weight * x along one axis of x. */
struct projection {
    struct ir_op *x, *weight, *bias;
    int axis;
    bool weight_transposed; /* It is [inputs, outputs]. */
    bool swaps;             /* y has its last two axes the other way round. */
};

static struct ir_ints last_two_swapped(int rank, bool swapped)
{
    struct ir_ints perm = {.count = rank};
    for (int i = 0; i < rank; i++)
        perm.at[i] = swapped && i >= rank - 2 ? 2 * rank - 3 - i : i;
    return perm;
}

static bool is_matrix_weight(const struct ir_op *value)
{
    const struct ir_type *type = value->type;
    return ir_is_static(value) && type->rank >= 2 && ir_type_span(type, 0, type->rank - 2) == 1;
}

/* Weights that come through ports are best left to matmul [runtime-conv-weight]. */
static bool match_projection(struct pass_context *cx, const struct ir_op *op,
                             struct projection *out)
{
    if ((op->opcode != IR_MATMUL && op->opcode != IR_LINEAR) || op->type->dtype != IR_F16)
        return false;
    struct ir_op *x = ir_operand(op, 0), *y = ir_operand(op, 1);
    if (op->opcode == IR_LINEAR) {
        *out = (struct projection){x, y, ir_operand(op, 2), .axis = x->type->rank - 1};
    } else {
        bool tx = op->attrs->matmul.transpose_x, ty = op->attrs->matmul.transpose_y;
        *out = ir_is_static(y) ? (struct projection){x, y, NULL, x->type->rank - 1 - tx, !ty, tx}
                               : (struct projection){y, x, NULL, y->type->rank - 2 + ty, tx, ty};
    }
    const struct ir_type *type = out->x->type;
    return is_matrix_weight(out->weight) && !ir_is_static(out->x) && type->rank >= 2 &&
           type->rank <= IR_MAX_PRODUCT_RANK && type->dims[out->axis] > 1 &&
           !pass_is_weight_input(cx, out->weight);
}

static int64_t row_count(const struct projection *p)
{
    return ir_type_count(p->x->type) / p->x->type->dims[p->axis];
}

static bool is_plain(const struct pass_order *order, const struct ir_type *type)
{
    struct pass_order plain = pass_order_plain(type);
    return pass_orders_agree(order, &plain);
}

static bool is_along_one_axis(const struct ir_op *op)
{
    return op->opcode == IR_SOFTMAX || op->opcode == IR_LAYER_NORM || op->opcode == IR_RMS_NORM;
}

/* Tells an operand where its reader would have the channels. */
static void hand_wish_on(struct layout *l, const struct ir_op *op, const struct ir_op *x)
{
    struct channels wanted = l->wanted[op->id];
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
        struct projection p;
        if (match_projection(l->cx, op, &p) && row_count(&p) > 1) {
            const struct ir_type *type = p.x->type;
            l->wanted[p.x->id] =
                (struct channels){type->dims[p.axis], ir_type_span(type, p.axis + 1, type->rank)};
        }
        for (int i = 0; l->wanted[op->id].size && i < op->operand_count; i++)
            hand_wish_on(l, op, ir_operand(op, i));
    }
}

/* Reshapes an order so that a conv can read it, with an axis of the value as its channels. */
static bool make_image(struct pass_order *order, const struct ir_type *type, int axis)
{
    struct pass_order image = *order;
    int index = pass_order_align(&image, type) ? pass_order_isolate(&image, type, axis) : -1;
    if (index < 0 || !pass_order_as_image(&image, index) || image.shape.at[3] == 1)
        return false;
    *order = image;
    return true;
}

/* Such an order, and if possible one that the value is held in already. */
static struct pass_order image_order(struct layout *l, struct ir_op *x, int axis)
{
    for (const struct pass_view *view = pass_views(&l->trial, x); view; view = view->next) {
        struct pass_order order = view->order;
        if (make_image(&order, x->type, axis))
            return order;
    }
    return pass_order_channels_first(x->type, axis);
}

static void project(struct layout *l, struct ir_op *op, const struct projection *p)
{
    struct pass_context *cx = l->cx;
    const struct ir_type *matrix = p->weight->type;
    struct ir_op *w = ir_reshape(cx->b, p->weight, IR_INTS(-1, ir_row_length(matrix)));
    w = pass_derive(cx, w);
    if (p->weight_transposed && w->opcode == IR_TRANSPOSE && w->attrs->transpose.perm.at[0] == 1)
        w = ir_operand(w, 0);
    else if (p->weight_transposed)
        w = pass_derive(cx, ir_swap_axes(cx->b, w, 0, 1));

    struct pass_order order = image_order(l, p->x, p->axis);
    struct ir_op *operands[] = {pass_in_order(&l->trial, p->x, &order), w, p->bias};
    struct ir_op *conv = ir_build(cx->b, IR_CONV, operands, p->bias ? 3 : 2, NULL);
    if (conv == cx->graph->poison)
        return;
    struct ir_type y = *p->x->type;
    y.dims[p->axis] = conv->type->dims[1];
    order = pass_order_resized(&order, p->x->type, &y);
    order = pass_order_transposed(&order, &y, last_two_swapped(y.rank, p->swaps));
    pass_replace_by_view(&l->trial, op, conv, &order);
    l->conv_count++;
    if (row_count(p) > 1)
        l->gain_elements += (ir_type_count(p->x->type) + ir_type_count(&y)) / 2;
}

/* Tries each operand and the result both ways round, for the least that has to be transposed. */
static void multiply(struct layout *l, struct ir_op *op)
{
    struct ir_op *operands[] = {ir_operand(op, 0), ir_operand(op, 1)};
    bool given[] = {op->attrs->matmul.transpose_x, op->attrs->matmul.transpose_y};
    bool wants_turn = l->wanted[op->id].size && op->type->rank >= 2 &&
                      pass_axis_of_stride(op->type, l->wanted[op->id].stride) == op->type->rank - 1;
    if (operands[0]->type->rank < 2 || operands[1]->type->rank < 2 ||
        !(wants_turn || pass_replacing_view(&l->trial, operands[0]) ||
          pass_replacing_view(&l->trial, operands[1])))
        return;

    struct choice {
        struct pass_order orders[2];
        bool flags[2], turned;
        int64_t cost;
    } best = {.cost = INT64_MAX};
    for (int bits = 0; bits < 8; bits++) {
        struct choice c = {.turned = bits >> 2};
        c.cost = c.turned != wants_turn ? 4 * ir_type_count(op->type) : 0;
        for (int i = 0; i < 2; i++) {
            const struct ir_type *type = operands[i]->type;
            bool swapped = bits >> i & 1;
            c.orders[i] = pass_order_permuted(type, last_two_swapped(type->rank, swapped));
            c.flags[i] = (given[i] != swapped) != c.turned;
            c.cost += c.flags[i]; /* Only to settle ties. */
            if (!pass_has_order(&l->trial, operands[i], &c.orders[i]))
                c.cost += 4 * ir_type_count(type);
        }
        if (c.cost < best.cost && !(c.flags[0] && c.flags[1]))
            best = c;
    }
    for (int i = 0; i < 2; i++)
        operands[i] = pass_in_order(&l->trial, operands[i], &best.orders[i]);
    int x = best.turned, y = !best.turned;
    struct pass_order order =
        pass_order_permuted(op->type, last_two_swapped(op->type->rank, best.turned));
    pass_replace_by_view(
        &l->trial, op, ir_matmul(l->cx->b, operands[x], operands[y], best.flags[x], best.flags[y]),
        &order);
}

static void transpose(struct layout *l, struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    const struct pass_view *view = pass_views(&l->trial, x);
    if (!view || ir_is_static(x))
        return;
    struct pass_order order = view->order;
    struct ir_op *stored = view->stored;
    if (!pass_order_align(&order, x->type)) {
        order = pass_order_plain(x->type);
        stored = pass_in_order(&l->trial, x, &order);
    }
    order = pass_order_transposed(&order, x->type, op->attrs->transpose.perm);
    pass_replace_by_view(&l->trial, op, stored, &order);
    l->gain_elements += ir_type_count(op->type);
}

/* The operand whose order an op follows: the one of `count` elements that has been reordered, or
 * else the only one that comes at run time, if a projection waits for it. */
static struct ir_op *find_leader(struct layout *l, const struct ir_op *op, int64_t count,
                                 struct pass_order *out_order)
{
    struct ir_op *leader = NULL, *other = NULL;
    int other_count = 0;
    for (int i = 0; i < op->operand_count; i++) {
        struct ir_op *x = ir_operand(op, i);
        const struct pass_view *view = pass_replacing_view(&l->trial, x);
        if (ir_is_static(x) || ir_type_count(x->type) < count)
            continue;
        if (view && (!leader || is_plain(out_order, leader->type))) {
            leader = x;
            *out_order = view->order;
        } else if (!view && x != other) {
            other = x;
            other_count++;
        }
    }
    struct ir_op *x = leader ? leader : other_count == 1 ? other : NULL;
    if (!x)
        return NULL;
    const struct ir_type *type = x->type;
    struct channels wanted = l->wanted[ir_opcode_is(op->opcode, IR_OP_REDUCES) ? x->id : op->id];
    bool is_awaited = wanted.stride == 1 && wanted.size == ir_row_length(type) && type->rank >= 2 &&
                      type->rank <= IR_MAX_PRODUCT_RANK;
    if (leader && is_awaited && make_image(out_order, type, type->rank - 1))
        return leader;
    if (leader)
        return pass_order_align(out_order, type) ? leader : NULL;
    if (is_awaited)
        *out_order = image_order(l, x, type->rank - 1);
    return is_awaited ? x : NULL;
}

/* Builds the op again on its first `count` operands in the leader's order, and on the others as
 * they are. `result` is its shape with every axis kept. */
static void rebuild(struct layout *l, struct ir_op *op, int count, const union ir_attrs *attrs,
                    const struct pass_order *order, const struct ir_type *leader,
                    const struct ir_type *result)
{
    struct ir_op **operands = pass_alloc_ops(l->cx, (size_t)op->operand_count);
    if (!operands)
        return;
    for (int i = 0; i < op->operand_count; i++) {
        struct ir_op *x = ir_operand(op, i);
        struct pass_order own = i < count && x->type->rank
                                    ? pass_order_resized(order, leader, x->type)
                                    : pass_order_plain(x->type);
        operands[i] = pass_in_order(&l->trial, x, &own);
    }
    struct pass_order resized = pass_order_resized(order, leader, result);
    pass_replace_by_view(&l->trial, op,
                         ir_build(l->cx->b, op->opcode, operands, op->operand_count, attrs),
                         &resized);
}

static void elementwise(struct layout *l, struct ir_op *op)
{
    struct pass_order order;
    if (find_leader(l, op, ir_type_count(op->type), &order))
        rebuild(l, op, op->operand_count, op->attrs, &order, op->type, op->type);
}

static void reduce(struct layout *l, struct ir_op *op)
{
    struct pass_order order;
    struct ir_op *x = find_leader(l, op, 0, &order);
    if (!x || op->operand_count != 1 || is_plain(&order, x->type))
        return;
    struct ir_type kept = *x->type;
    for (int i = 0; i < op->attrs->reduce.axes.count; i++)
        kept.dims[op->attrs->reduce.axes.at[i]] = 1;
    union ir_attrs attrs = {.reduce.keep_dims = true};
    for (int i = 0; i < order.shape.count; i++) {
        int axis = pass_axis_of_stride(x->type, order.strides[i]);
        if (axis >= 0 && kept.dims[axis] == 1)
            attrs.reduce.axes.at[attrs.reduce.axes.count++] = i;
    }
    if (attrs.reduce.axes.count)
        rebuild(l, op, 1, &attrs, &order, x->type, &kept);
}

/* A softmax, a norm, a slice or a concat: `axis` is the field of `attrs` that names its axis. */
static void along_axis(struct layout *l, struct ir_op *op, union ir_attrs *attrs, int64_t *axis)
{
    struct pass_order order;
    bool joins = op->opcode == IR_CONCAT;
    struct ir_op *x =
        find_leader(l, op, joins ? 0 : ir_type_count(ir_operand(op, 0)->type), &order);
    if (!x || (!joins && x != ir_operand(op, 0)) || is_plain(&order, x->type))
        return;
    *axis = pass_order_isolate(&order, x->type, (int)*axis);
    bool is_last = *axis == order.shape.count - 1;
    if (*axis < 0 || (is_last && joins && pass_obeys(l->cx, IR_RULE_LAST_AXIS_CONCAT)) ||
        (is_last && op->opcode == IR_SLICE && attrs->slice.start &&
         pass_obeys(l->cx, IR_RULE_SLICE_OFFSET)))
        return;
    rebuild(l, op, joins ? op->operand_count : 1, attrs, &order, x->type, op->type);
}

static void pad(struct layout *l, struct ir_op *op)
{
    struct pass_order order;
    struct ir_op *x = find_leader(l, op, 0, &order);
    if (!x || is_plain(&order, x->type))
        return;
    union ir_attrs attrs = *op->attrs;
    attrs.pad.pad = (struct ir_ints){.count = 2 * order.shape.count};
    const int64_t *pair = op->attrs->pad.pad.at;
    for (int axis = 0; axis < op->type->rank; axis++, pair += 2) {
        if (pair[0] == 0 && pair[1] == 0)
            continue;
        int64_t index = pass_order_isolate(&order, x->type, axis);
        if (index < 0)
            return;
        memcpy(&attrs.pad.pad.at[2 * index], pair, 2 * sizeof *pair);
    }
    rebuild(l, op, 1, &attrs, &order, x->type, op->type);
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
    struct projection p;
    if (match_projection(l->cx, op, &p))
        project(l, op, &p);
    else if (op->opcode == IR_MATMUL)
        multiply(l, op);
    else if (op->opcode == IR_TRANSPOSE && op->type->dtype == IR_F16)
        transpose(l, op);
    else if (op->opcode == IR_RESHAPE && (view = pass_replacing_view(&l->trial, ir_operand(op, 0))))
        pass_replace_by_view(&l->trial, op, view->stored, &view->order);
    else if (ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE) && op->opcode != IR_PRELU)
        elementwise(l, op); /* MIL ties the slopes of a prelu to axis 1. */
    else if (ir_opcode_is(op->opcode, IR_OP_REDUCES))
        reduce(l, op);
    else if (op->opcode == IR_SOFTMAX)
        along_axis(l, op, &attrs, &attrs.softmax.axis);
    else if (is_along_one_axis(op))
        along_axis(l, op, &attrs, &attrs.norm.axis);
    else if (op->opcode == IR_SLICE)
        along_axis(l, op, &attrs, &attrs.slice.axis);
    else if (op->opcode == IR_CONCAT)
        along_axis(l, op, &attrs, &attrs.concat.axis);
    else if (op->opcode == IR_PAD)
        pad(l, op);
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
        pass_remark(cx, kernel->loc, "%d projection%s channels first, as 1x1 convs", l->conv_count,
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
        struct projection p;
        if (op->opcode == IR_TRANSPOSE || (match_projection(cx, op, &p) && row_count(&p) > 1))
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
    .run = run};
