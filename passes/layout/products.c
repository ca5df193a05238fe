/* The ops that choose an order: a projection, which becomes a conv, and a matmul. */
#include "passes/common/derive.h"
#include "passes/common/ports.h"
#include "passes/layout/layout.h"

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
bool layout_match_projection(struct pass_context *cx, const struct ir_op *op,
                             struct layout_projection *out)
{
    if ((op->opcode != IR_MATMUL && op->opcode != IR_LINEAR) || op->type->dtype != IR_F16)
        return false;
    struct ir_op *x = ir_operand(op, 0), *y = ir_operand(op, 1);
    if (op->opcode == IR_LINEAR) {
        *out = (struct layout_projection){x, y, ir_operand(op, 2), .axis = x->type->rank - 1};
    } else {
        bool tx = op->attrs->matmul.transpose_x, ty = op->attrs->matmul.transpose_y;
        *out = ir_is_static(y)
                   ? (struct layout_projection){x, y, NULL, x->type->rank - 1 - tx, !ty, tx}
                   : (struct layout_projection){y, x, NULL, y->type->rank - 2 + ty, tx, ty};
    }
    const struct ir_type *type = out->x->type;
    return is_matrix_weight(out->weight) && !ir_is_static(out->x) && type->rank >= 2 &&
           type->rank <= IR_MAX_PRODUCT_RANK && type->dims[out->axis] > 1 &&
           !pass_is_weight_input(cx, out->weight);
}

int64_t layout_row_count(const struct layout_projection *p)
{
    return ir_type_count(p->x->type) / p->x->type->dims[p->axis];
}

bool layout_make_image(struct pass_order *order, const struct ir_type *type, int axis)
{
    struct pass_order image = *order;
    int index = pass_order_align(&image, type) ? pass_order_isolate(&image, type, axis) : -1;
    if (index < 0 || !pass_order_as_image(&image, index) || image.shape.at[3] == 1)
        return false;
    *order = image;
    return true;
}

struct pass_order layout_image_order(struct layout *l, struct ir_op *x, int axis)
{
    for (const struct pass_view *view = pass_views(&l->trial, x); view; view = view->next) {
        struct pass_order order = view->order;
        if (layout_make_image(&order, x->type, axis))
            return order;
    }
    return pass_order_channels_first(x->type, axis);
}

void layout_project(struct layout *l, struct ir_op *op, const struct layout_projection *p)
{
    struct pass_context *cx = l->cx;
    const struct ir_type *matrix = p->weight->type;
    struct ir_op *w = ir_reshape(cx->b, p->weight, IR_INTS(-1, ir_row_length(matrix)));
    w = pass_derive(cx, w);
    if (p->weight_transposed && w->opcode == IR_TRANSPOSE && w->attrs->transpose.perm.at[0] == 1)
        w = ir_operand(w, 0);
    else if (p->weight_transposed)
        w = pass_derive(cx, ir_swap_axes(cx->b, w, 0, 1));

    struct pass_order order = layout_image_order(l, p->x, p->axis);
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
    if (layout_row_count(p) > 1)
        l->gain_elements += (ir_type_count(p->x->type) + ir_type_count(&y)) / 2;
}

/* Tries each operand and the result both ways round, for the least that has to be transposed. */
void layout_multiply(struct layout *l, struct ir_op *op)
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
