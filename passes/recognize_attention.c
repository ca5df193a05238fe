/* softmax(q k^T * scale + masks) v, read backwards from the last product.
 *
 * The scale may stand on q, on k and on the scores. A mask is added, or selects a number so low
 * that adding it comes to the same. The scores may be reshaped and converted on the way. PyTorch's
 * exporters also zero each row that is all -inf, which only the masks can make it. */
#include "ir/compose/layout.h"
#include "passes/recognize_patterns.h"

enum { MAX_STEPS = 8, MAX_MASKS = 4 };

struct mask {
    struct ir_op *op; /* An add or a select. */
    int scores;       /* Which of its operands they are. */
    double scale;     /* What it is multiplied by afterwards. */
};

struct attention {
    struct ir_op *product; /* Of q and k. */
    double scale;
    struct mask masks[MAX_MASKS];
    int mask_count;
    bool zeroes_rows;
};

static int count_uses(const struct ir_op *op)
{
    return !op->uses ? 0 : !op->uses->next ? 1 : !op->uses->next->next ? 2 : 3;
}

static bool same_matrices(const struct ir_type *a, const struct ir_type *b)
{
    return a->rank >= 2 && b->rank >= 2 && ir_type_count(a) == ir_type_count(b) &&
           a->dims[a->rank - 1] == b->dims[b->rank - 1] &&
           a->dims[a->rank - 2] == b->dims[b->rank - 2];
}

static bool only_restates(const struct ir_op *op)
{
    if (op->opcode == IR_CAST)
        return ir_dtype_is_float(ir_operand(op, 0)->type->dtype);
    return op->opcode == IR_RESHAPE && same_matrices(op->type, ir_operand(op, 0)->type);
}

static struct ir_op *look_through(struct ir_op *op)
{
    for (int step = 0; step < MAX_STEPS && only_restates(op) && ir_has_one_use(op); step++)
        op = ir_operand(op, 0);
    return op;
}

/* `op` without a positive number that it is multiplied or divided by. */
static struct ir_op *unscaled(struct ir_op *op, double *scale)
{
    double number;
    struct ir_op *inner = pass_beside_number(op, op->opcode == IR_DIV ? IR_DIV : IR_MUL, &number);
    if (!inner || !(number > 0 && isfinite(number)))
        return op;
    *scale *= op->opcode == IR_DIV ? 1 / number : number;
    return inner;
}

static bool is_mask_at(const struct ir_op *op, int scores)
{
    double number;
    if (op->opcode == IR_ADD)
        return scores < 2;
    return op->opcode == IR_SELECT && scores > 0 &&
           pass_is_number(ir_operand(op, 3 - scores), &number) &&
           number <= (op->type->dtype == IR_F16 ? -65504 : -1e9);
}

static bool match_scores(struct ir_op *op, struct attention *a, int step)
{
    if (step == MAX_STEPS || (step > 0 && !ir_has_one_use(op)))
        return false;
    if (op->opcode == IR_MATMUL) {
        a->product = op;
        return !op->attrs->matmul.transpose_x;
    }
    struct ir_op *inner = only_restates(op) ? ir_operand(op, 0) : unscaled(op, &a->scale);
    if (inner != op)
        return match_scores(inner, a, step + 1);
    for (int i = 0; i < op->operand_count && i < 3 && a->mask_count < MAX_MASKS; i++) {
        struct attention trial = *a;
        trial.masks[trial.mask_count++] = (struct mask){op, i, a->scale};
        if (is_mask_at(op, i) && ir_operand(op, i)->type == op->type &&
            match_scores(ir_operand(op, i), &trial, step + 1)) {
            *a = trial;
            return true;
        }
    }
    return false;
}

/* The value under select(reduce_max(scores) == -inf, 0, value), and those scores. */
static struct ir_op *unguarded(struct ir_op *op, const struct ir_op **out_scores)
{
    double zero, lowest;
    if (op->opcode != IR_SELECT || !ir_has_one_use(op) ||
        !pass_is_number(ir_operand(op, 1), &zero) || zero != 0 ||
        ir_operand(op, 2)->type != op->type)
        return op;
    const struct ir_op *test = ir_operand(op, 0);
    test = test->opcode == IR_TILE ? ir_operand(test, 0) : test;
    if (test->opcode != IR_EQUAL || !pass_is_number(ir_operand(test, 1), &lowest) ||
        lowest != -INFINITY)
        return op;
    const struct ir_op *top = ir_defined_by(ir_operand(test, 0), IR_REDUCE_MAX);
    if (!top || !top->attrs->reduce.keep_dims || top->attrs->reduce.axes.count != 1 ||
        top->attrs->reduce.axes.at[0] != top->type->rank - 1 ||
        !ir_shape_equal(ir_operand(top, 0)->type, op->type))
        return op;
    *out_scores = ir_operand(top, 0);
    return ir_operand(op, 2);
}

static bool match(const struct ir_op *op, struct attention *a)
{
    const struct ir_op *guarded = NULL;
    struct ir_op *softmax = look_through(unguarded(look_through(ir_operand(op, 0)), &guarded));
    if (op->attrs->matmul.transpose_x || softmax->opcode != IR_SOFTMAX ||
        !ir_has_one_use(softmax) || softmax->attrs->softmax.axis != softmax->type->rank - 1)
        return false;
    struct ir_op *scores = ir_operand(softmax, 0);
    *a = (struct attention){.scale = 1, .zeroes_rows = guarded != NULL};
    if ((guarded && guarded != scores) || count_uses(scores) != 1 + a->zeroes_rows ||
        !match_scores(scores, a, 0) || a->product->region != op->region)
        return false;

    /* No batch axis may be broadcast. */
    const struct ir_type *all[] = {ir_operand(a->product, 0)->type, ir_operand(a->product, 1)->type,
                                   ir_operand(op, 0)->type, ir_operand(op, 1)->type};
    for (size_t i = 0; i < IR_COUNT_OF(all); i++) {
        if (all[i]->rank < 2 || all[i]->rank != op->type->rank || all[i]->dtype != op->type->dtype)
            return false;
        for (int axis = 0; axis < op->type->rank - 2; axis++)
            if (all[i]->dims[axis] != op->type->dims[axis])
                return false;
    }
    return true;
}

/* [..., H, rows, columns] with exactly one axis before H. */
static struct ir_ints four_axes(const struct ir_type *batch, int64_t rows, int64_t columns)
{
    int lead = batch->rank - 2;
    return IR_INTS(lead > 1 ? ir_type_span(batch, 0, lead - 1) : 1,
                   lead ? batch->dims[lead - 1] : 1, rows, columns);
}

static struct ir_op *as_heads(struct ir_builder *b, struct ir_op *x)
{
    const int64_t *last = &x->type->dims[x->type->rank - 2];
    return ir_reshape(b, x, four_axes(x->type, last[0], last[1]));
}

static bool swaps_last_axes(const struct ir_op *op)
{
    int last = op->type->rank - 1;
    bool swaps = op->opcode == IR_TRANSPOSE && op->attrs->transpose.perm.at[last] == last - 1;
    for (int axis = 0; swaps && axis < last - 1; axis++)
        swaps = op->attrs->transpose.perm.at[axis] == axis;
    return swaps;
}

/* Undoes a swap of the last two axes, which may be written with the others merged into one. */
static struct ir_op *swapped(struct ir_builder *b, struct ir_op *x)
{
    struct ir_op *transpose = x->opcode == IR_RESHAPE && only_restates(x) ? ir_operand(x, 0) : x;
    if (!swaps_last_axes(transpose))
        return ir_swap_axes(b, x, -1, -2);
    struct ir_op *before = ir_operand(transpose, 0);
    struct ir_ints shape = ir_shape_of(x->type);
    shape.at[shape.count - 2] = ir_row_length(x->type);
    shape.at[shape.count - 1] = ir_row_length(before->type);
    if (transpose != x && before->opcode == IR_RESHAPE)
        before = ir_operand(before, 0);
    return ir_reshape(b, before, shape);
}

/* [B, H, 1, S, D], if `x` is that with each head repeated; else NULL. */
static struct ir_op *shared_heads(struct ir_op *x)
{
    struct ir_op *tile = x->opcode == IR_RESHAPE ? ir_defined_by(ir_operand(x, 0), IR_TILE) : NULL;
    if (!tile || tile->type->rank != 5 || !only_restates(x) ||
        tile->type->dims[0] != x->type->dims[0])
        return NULL;
    struct ir_op *once = ir_operand(tile, 0);
    bool fits = once->type->dims[2] == 1 &&
                ir_type_count(once->type) * tile->type->dims[2] == ir_type_count(tile->type);
    return fits ? once : NULL;
}

static void share_heads(struct ir_builder *b, struct ir_op **k, struct ir_op **v)
{
    struct ir_op **both[] = {k, v}, *once[] = {shared_heads(*k), shared_heads(*v)};
    if (!once[0] || !once[1] || once[0]->type->dims[1] != once[1]->type->dims[1])
        return;
    for (int i = 0; i < 2; i++) {
        const int64_t *dims = once[i]->type->dims;
        *both[i] = ir_reshape(b, once[i], IR_INTS(dims[0], dims[1], dims[3], dims[4]));
    }
}

/* What a mask adds, in a shape that broadcasts to the scores as four axes. */
static struct ir_op *addend(struct ir_builder *b, const struct mask *mask,
                            const struct ir_type *scores)
{
    const struct ir_op *op = mask->op;
    struct ir_op *x = ir_operand(op, op->opcode == IR_ADD ? 1 - mask->scores : 3 - mask->scores);
    if (op->opcode == IR_SELECT) {
        struct ir_op *zero = ir_scalar(b, op->type->dtype, 0), *test = ir_operand(op, 0);
        x = mask->scores == 1 ? ir_select(b, test, zero, x) : ir_select(b, test, x, zero);
    }
    x = mask->scale == 1 ? x : ir_with_number(b, IR_MUL, x, mask->scale);
    const struct ir_type *own = x->type;
    int64_t rows = own->rank > 1 ? own->dims[own->rank - 2] : 1, columns = ir_row_length(own);
    if (ir_type_count(own) == rows * columns)
        return own->rank > 4 ? ir_reshape(b, x, IR_INTS(rows, columns)) : x;
    if (ir_shape_equal(op->type, scores) && scores->rank <= 4)
        return x;
    struct ir_ints shape = ir_shape_of(op->type);
    shape.at[shape.count - 2] = rows;
    shape.at[shape.count - 1] = columns;
    return ir_reshape(b, ir_broadcast_to(b, x, shape), four_axes(scores, rows, columns));
}

/* Whether the way a mask is made rules out a row that is all -inf. */
static bool leaves_each_row(const struct ir_op *mask, int step)
{
    if (mask->opcode == IR_CONST) {
        int64_t length = ir_row_length(mask->type), run = 0;
        for (int64_t i = 0; i < ir_type_count(mask->type) && run < length; i++) {
            double number = ir_load_element(mask->type->dtype, mask->attrs->constant.data, i);
            run = number != -INFINITY ? 0 : i % length ? run + 1 : 1;
        }
        return run < length;
    }
    double first, second;
    if (mask->opcode == IR_SELECT)
        return pass_is_number(ir_operand(mask, 1), &first) && isfinite(first) &&
               pass_is_number(ir_operand(mask, 2), &second) && isfinite(second);
    bool keeps_rows = mask->opcode == IR_TILE ||
                      (mask->opcode == IR_RESHAPE &&
                       ir_row_length(mask->type) == ir_row_length(ir_operand(mask, 0)->type));
    return keeps_rows && step < MAX_STEPS && leaves_each_row(ir_operand(mask, 0), step + 1);
}

struct ir_op *pass_recognize_attention(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct attention a;
    if (!match(op, &a))
        return NULL;
    struct ir_op *q = unscaled(ir_operand(a.product, 0), &a.scale);
    struct ir_op *k = unscaled(ir_operand(a.product, 1), &a.scale), *v = ir_operand(op, 1);
    if (!isnormal(a.scale))
        return NULL;
    q = as_heads(b, q);
    k = as_heads(b, a.product->attrs->matmul.transpose_y ? k : swapped(b, k));
    v = as_heads(b, op->attrs->matmul.transpose_y ? swapped(b, v) : v);
    share_heads(b, &k, &v);

    struct ir_op *mask = NULL;
    for (int i = 0; i < a.mask_count; i++) {
        struct ir_op *next = addend(b, &a.masks[i], a.product->type);
        double number;
        if (pass_is_number(next, &number) && number == 0)
            continue;
        next = ir_cast(b, next, op->type->dtype);
        mask = mask ? ir_binary(b, IR_ADD, mask, next) : next;
    }
    pass_remark(cx, op->loc, "recognised attention with scale %g and %s mask", a.scale,
                mask ? "a" : "no");
    bool is_usual = fabs(a.scale * sqrt((double)ir_row_length(q->type)) - 1) < 0x1p-20;
    union ir_attrs attrs = {.sdpa = {.scale = is_usual ? 0 : a.scale}};
    struct ir_op *y = ir_build(b, IR_SDPA, (struct ir_op *[]){q, k, v, mask}, mask ? 4 : 3, &attrs);
    if (a.zeroes_rows && mask && !leaves_each_row(mask, 0)) {
        struct ir_op *top = mask->type->rank ? ir_reduce(b, IR_REDUCE_MAX, mask, -1) : mask;
        struct ir_op *masked = ir_with_number(b, IR_EQUAL, top, -INFINITY);
        y = ir_select(b, masked, ir_scalar(b, op->type->dtype, 0), y);
    }
    return ir_reshape(b, y, ir_shape_of(op->type));
}
