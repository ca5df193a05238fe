/* A value is produced in bands that fit the processor's cache. For each band, a backward sweep
 * finds the box of every op that the band needs, and a forward sweep evaluates the ops on those
 * boxes. An op that can only be evaluated whole, such as matmul, is kept for the bands to come.
 *
 * Values along a deep chain would each be worked out from its start, in quadratic time. So every
 * few ops a chain has a landmark, which is worked out whole and once, and serves all later runs. */
#include "ir/weights/derive.h"

#include "ir/eval/eval.h"
#include "ir/eval/flops.h"
#include "ir/eval/panel.h"
#include "ir/limits.h"
#include "ir/support/integers.h"
#include "ir/weights/loss.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define BAND_ELEMENTS (INT64_C(1) << 17)
/* Past this, a box is worked out whole and once, in place of nearly whole for every band. */
#define MAX_BOX_ELEMENTS (16 * BAND_ELEMENTS)
/* In a derivation of this many ops or fewer, a band's values linger until the next band replaces
 * them one by one. Freed all at once, their pages would go back to the system every time. */
#define MAX_LINGERING 32

/* Landmarks are this many computing ops apart, and together hold at most this many elements. */
#define LANDMARK_SPACING 16
#define MAX_LANDMARK_ELEMENTS (INT64_C(1) << 23)
#define MAX_LISTED_WEIGHTS 16

/* Work is counted in elements. These put other costs in those terms. */
enum { WORK_PER_VISIT = 256, WORK_PER_OP = 4096, FLOPS_PER_WORK = 64, WORK_PER_GIVEN_ELEMENT = 64 };

struct landmark {
    struct ir_tensor value; /* Empty until a run reaches it. */
    bool charged;
    int weight_count; /* Of those that it depends on; or -1 if they are too many to list. */
    const struct ir_op *weights[MAX_LISTED_WEIGHTS];
};

/* Which landmarks a selection need not look behind. */
enum horizon { ANY_LANDMARK, LISTED_LANDMARKS, CHARGED_LANDMARKS, COMPUTED_LANDMARKS };

struct node {
    const struct ir_op *op;
    struct ir_box box;
    struct ir_tensor value; /* The elements of `box`, once it has been evaluated. */
    size_t pending_uses;    /* In this band. */
    bool kept;              /* It is whole, and later bands read it too. */
};

struct visit {
    const struct ir_op *op;
    int next_operand;
};

struct ir_deriver {
    const struct ir_checkpoint *checkpoint;
    uint32_t *slots;          /* By op id: 1 more than the index of its node, or 0. */
    uint32_t *landmark_slots; /* Likewise, of its landmark. */
    IR_VEC(struct landmark) landmarks;
    IR_VEC(struct node) nodes; /* Operands first, and the selected value last. */
    IR_VEC(const struct ir_op *) weights;
    IR_VEC(struct visit) stack;
    IR_VEC(struct ir_tensor) operands;
    void *band;           /* In the form that the sink takes. */
    uint32_t spare_bits;  /* Of packed elements that fill no byte yet, */
    int spare_count;      /* and how many bits those are. */
    struct ir_loss *loss; /* May be NULL. */
    double work_left;
};

static bool is_given(const struct ir_deriver *d, const struct ir_op *op)
{
    return op->opcode == IR_WEIGHT && d->checkpoint &&
           ir_checkpoint_find(d->checkpoint, op->attrs->weight.name);
}

static struct landmark *landmark_of(const struct ir_deriver *d, const struct ir_op *op)
{
    uint32_t slot = d->landmark_slots[op->id];
    return slot ? &d->landmarks.items[slot - 1] : NULL;
}

static bool is_on_horizon(const struct landmark *landmark, enum horizon horizon)
{
    return horizon == ANY_LANDMARK ||
           (landmark->weight_count >= 0 && (horizon != CHARGED_LANDMARKS || landmark->charged) &&
            (horizon != COMPUTED_LANDMARKS || landmark->value.data));
}

/* An operand; or for a landmark on the horizon, one of the weights behind it. */
static const struct ir_op *source_of(const struct ir_deriver *d, const struct ir_op *op, int index,
                                     enum horizon horizon)
{
    const struct landmark *landmark = landmark_of(d, op);
    if (!landmark || !is_on_horizon(landmark, horizon))
        return ir_operand(op, index);
    return index < landmark->weight_count ? landmark->weights[index] : NULL;
}

static bool select_within(struct ir_deriver *d, const struct ir_op *value, enum horizon horizon)
{
    for (size_t i = 0; i < d->nodes.count; i++)
        d->slots[d->nodes.items[i].op->id] = 0;
    d->nodes.count = d->weights.count = d->stack.count = 0;

    bool ok = ir_vec_push(&d->stack, (struct visit){value, 0});
    while (ok && d->stack.count) {
        struct visit *top = &d->stack.items[d->stack.count - 1];
        const struct ir_op *op = top->op;
        const struct ir_op *operand = source_of(d, op, top->next_operand++, horizon);
        if (operand) {
            ok = d->slots[operand->id] || ir_vec_push(&d->stack, (struct visit){operand, 0});
            continue;
        }
        d->stack.count--;
        ok = (op->opcode != IR_WEIGHT || ir_vec_push(&d->weights, op)) &&
             ir_vec_push(&d->nodes, (struct node){.op = op});
        d->slots[op->id] = ok ? (uint32_t)d->nodes.count : 0;
    }
    return ok;
}

static bool add_landmark(struct ir_deriver *d, const struct ir_op *op)
{
    if (!select_within(d, op, ANY_LANDMARK))
        return false;
    bool listed = d->weights.count <= MAX_LISTED_WEIGHTS;
    for (size_t i = 0; i < d->nodes.count; i++) {
        const struct landmark *earlier = landmark_of(d, d->nodes.items[i].op);
        listed &= !earlier || earlier->weight_count >= 0;
    }
    struct landmark landmark = {.weight_count = listed ? (int)d->weights.count : -1};
    for (int i = 0; i < landmark.weight_count; i++)
        landmark.weights[i] = d->weights.items[i];
    if (!ir_vec_push(&d->landmarks, landmark))
        return false;
    d->landmark_slots[op->id] = (uint32_t)d->landmarks.count;
    return true;
}

static bool choose_landmarks(struct ir_deriver *d, const struct ir_graph *graph)
{
    uint32_t *depths = calloc(graph->op_id_limit + 1, sizeof *depths);
    int64_t room = MAX_LANDMARK_ELEMENTS;
    bool ok = depths != NULL;
    for (const struct ir_op *op = graph->derived->first; ok && op; op = op->next) {
        uint32_t *depth = &depths[op->id];
        for (int i = 0; i < op->operand_count; i++) {
            uint32_t below = depths[ir_operand(op, i)->id];
            *depth = below > *depth ? below : *depth;
        }
        if (ir_opcode_is(op->opcode, IR_OP_MOVES) || ++*depth % LANDMARK_SPACING ||
            ir_type_count(op->type) > room)
            continue;
        room -= ir_type_count(op->type);
        ok = add_landmark(d, op);
    }
    free(depths);
    return ok;
}

struct ir_deriver *ir_deriver_create(const struct ir_graph *graph,
                                     const struct ir_checkpoint *checkpoint)
{
    struct ir_deriver *d = calloc(1, sizeof *d);
    if (!d)
        return NULL;
    d->checkpoint = checkpoint;
    d->work_left = IR_MAX_DERIVATION_WORK;
    ir_for_each_op (op, graph->sources)
        d->work_left +=
            is_given(d, op) ? WORK_PER_GIVEN_ELEMENT * (double)ir_type_count(op->type) : 0;
    d->slots = calloc(graph->op_id_limit + 1, sizeof *d->slots);
    d->band = malloc(BAND_ELEMENTS * sizeof(float));
    d->landmark_slots = calloc(graph->op_id_limit + 1, sizeof *d->landmark_slots);
    if (d->slots && d->band && d->landmark_slots && choose_landmarks(d, graph))
        return d;
    ir_deriver_destroy(d);
    return NULL;
}

void ir_deriver_destroy(struct ir_deriver *d)
{
    if (!d)
        return;
    for (size_t i = 0; i < d->landmarks.count; i++)
        ir_tensor_release(&d->landmarks.items[i].value);
    free(d->landmarks.items);
    free(d->landmark_slots);
    free(d->slots);
    free(d->nodes.items);
    free((void *)d->weights.items);
    free(d->stack.items);
    free(d->operands.items);
    free(d->band);
    free(d);
}

static struct node *node_of(const struct ir_deriver *d, const struct ir_op *op)
{
    return &d->nodes.items[d->slots[op->id] - 1];
}

static void keep_whole(struct node *node)
{
    node->box = ir_box_whole(node->op->type);
    node->kept = true;
}

bool ir_deriver_select(struct ir_deriver *d, const struct ir_op *value, struct ir_error *err)
{
    return select_within(d, value, LISTED_LANDMARKS) || ir_fail_memory(err);
}

static bool widen_selection(struct ir_deriver *d, enum horizon horizon, struct ir_error *err)
{
    return !d->landmarks.count ||
           select_within(d, d->nodes.items[d->nodes.count - 1].op, horizon) || ir_fail_memory(err);
}

const struct ir_op *ir_deriver_weight(const struct ir_deriver *d, size_t index)
{
    return index < d->weights.count ? d->weights.items[index] : NULL;
}

static bool is_whole(const struct node *node)
{
    return ir_box_count(&node->box) == ir_type_count(node->op->type);
}

static void request(struct node *node, const struct ir_box *box)
{
    if (node->pending_uses++ || node->kept)
        ir_box_cover(&node->box, box);
    else
        node->box = *box;
}

static void plan_band(struct ir_deriver *d, const struct ir_box *band)
{
    request(&d->nodes.items[d->nodes.count - 1], band);
    for (size_t i = d->nodes.count; i-- > 0;) {
        struct node *node = &d->nodes.items[i];
        if (!node->pending_uses || node->kept)
            continue;
        node->box = ir_box_widen(node->op, &node->box);
        if (landmark_of(d, node->op) ||
            (ir_box_count(&node->box) > MAX_BOX_ELEMENTS && node->op->opcode != IR_WEIGHT))
            node->box = ir_box_whole(node->op->type);
        for (int j = 0; j < node->op->operand_count; j++) {
            struct ir_box box = ir_box_of_operand(node->op, j, &node->box);
            if (ir_box_count(&box))
                request(node_of(d, ir_operand(node->op, j)), &box);
        }
    }
}

/* Gives a box of a node to one of its readers, which may come again in the next band. */
static bool take(const struct ir_deriver *d, struct node *node, const struct ir_box *box,
                 bool comes_again, struct ir_tensor *out, struct ir_error *err)
{
    bool ok = ir_box_crop(&node->value, &node->box, box, out, err);
    node->kept |= comes_again && is_whole(node);
    bool lingers = d->nodes.count <= MAX_LINGERING && ir_box_count(&node->box) <= BAND_ELEMENTS;
    if (--node->pending_uses == 0 && !node->kept && !lingers)
        ir_tensor_release(&node->value);
    return ok;
}

static bool apply(struct ir_deriver *d, struct node *node, struct ir_error *err)
{
    const struct ir_op *op = node->op;
    struct ir_type type = ir_box_type(&node->box, op->type->dtype);
    ir_tensor_release(&node->value);
    if (op->opcode == IR_WEIGHT)
        return ir_weight_load_box(op, d->checkpoint, &node->box, &node->value, err);
    if (op->opcode == IR_RESHAPE || op->opcode == IR_SLICE) {
        /* Choosing the operand's box has done the work. */
        node->value = ir_tensor_view(&d->operands.items[0], &type, 0);
        return true;
    }
    struct ir_op on_box = {.opcode = op->opcode,
                           .operand_count = (int)d->operands.count,
                           .type = &type,
                           .attrs = op->attrs};
    union ir_attrs pad_attrs;
    if (op->opcode == IR_PAD) {
        pad_attrs = ir_box_pad_attrs(op, &node->box);
        on_box.attrs = &pad_attrs;
    }
    return ir_eval_op(&on_box, d->operands.items, NULL, &node->value, err);
}

static bool evaluate(struct ir_deriver *d, struct node *node, struct ir_error *err)
{
    bool ok = true;
    for (int i = 0; ok && i < node->op->operand_count; i++) {
        struct ir_box box = ir_box_of_operand(node->op, i, &node->box);
        if (!ir_box_count(&box))
            continue;
        ok = (ir_vec_push(&d->operands, (struct ir_tensor){0}) || ir_fail_memory(err)) &&
             take(d, node_of(d, ir_operand(node->op, i)), &box, !is_whole(node),
                  &d->operands.items[d->operands.count - 1], err);
    }
    ok = ok && apply(d, node, err) &&
         (!d->loss ||
          ir_loss_observe(d->loss, node->op, &node->box, d->operands.items, &node->value, err));
    struct landmark *landmark = landmark_of(d, node->op);
    if (ok && landmark) {
        landmark->value = ir_tensor_share(&node->value);
        keep_whole(node);
    }
    while (d->operands.count)
        ir_tensor_release(&d->operands.items[--d->operands.count]);
    return ok;
}

static void name_selection(const struct ir_deriver *d, struct ir_text *out)
{
    enum { MAX_NAMED = 4 };
    bool computed = d->weights.count > 1;
    for (size_t i = 0; i < d->nodes.count; i++)
        computed |= !ir_opcode_is(d->nodes.items[i].op->opcode, IR_OP_SOURCE | IR_OP_MOVES);
    ir_text_printf(out, "%sweight%s", computed ? "a value derived from " : "",
                   d->weights.count > 1 ? "s" : "");
    for (size_t i = 0; i < d->weights.count && i < MAX_NAMED; i++)
        ir_text_printf(out, "%s '%s'", i ? "," : "", d->weights.items[i]->attrs->weight.name);
    if (d->weights.count > MAX_NAMED)
        ir_text_printf(out, " and %zu more", d->weights.count - MAX_NAMED);
}

static bool fail_value(const struct ir_deriver *d, double value, enum ir_dtype dtype,
                       struct ir_error *err)
{
    struct ir_text subject = {0};
    name_selection(d, &subject);
    if (isnan(value))
        ir_error_set(err, "%s holds NaN", ir_text_string(&subject));
    else
        ir_error_set(err, "%s holds %.9g, which overflows %s", ir_text_string(&subject), value,
                     dtype == IR_F16 ? "fp16: it is out of the range -65504 to 65504" : "fp32");
    ir_text_fini(&subject);
    return false;
}

/* A value that waits for a weight is not worked out until that is bound. */
static bool is_bound(const struct ir_deriver *d)
{
    for (size_t i = 0; i < d->weights.count; i++) {
        const struct ir_op *weight = d->weights.items[i];
        if (weight->attrs->weight.init == IR_INIT_NONE && !is_given(d, weight))
            return false;
    }
    return true;
}

bool ir_deriver_charge(struct ir_deriver *d, struct ir_error *err)
{
    if (is_bound(d) && !widen_selection(d, CHARGED_LANDMARKS, err))
        return false;
    struct ir_box whole = ir_box_whole(d->nodes.items[d->nodes.count - 1].op->type);
    for (size_t i = 0; i < d->nodes.count; i++) {
        const struct landmark *landmark = landmark_of(d, d->nodes.items[i].op);
        if (landmark && landmark->charged)
            keep_whole(&d->nodes.items[i]);
    }
    if (is_bound(d))
        plan_band(d, &whole);
    for (size_t i = 0; i < d->nodes.count; i++) {
        struct node *node = &d->nodes.items[i];
        d->work_left -= WORK_PER_VISIT;
        if (node->pending_uses && !node->kept) {
            double count = (double)ir_box_count(&node->box);
            double share = count / (double)ir_type_count(node->op->type);
            d->work_left -= WORK_PER_OP + count + share * ir_op_flops(node->op) / FLOPS_PER_WORK;
            struct landmark *landmark = landmark_of(d, node->op);
            if (landmark)
                landmark->charged = true;
        }
        *node = (struct node){.op = node->op};
    }
    if (d->work_left >= 0)
        return true;
    return ir_fail(err,
                   "the seeded and derived weights take more than the limit of %" PRId64
                   " steps to work out; compute fewer of them, or give them in a file",
                   IR_MAX_DERIVATION_WORK);
}

static bool check_range(const struct ir_deriver *d, const struct ir_tensor *exact,
                        const struct ir_tensor *stored, struct ir_error *err)
{
    if (!d->weights.count || !ir_dtype_is_float(stored->type.dtype))
        return true;
    int64_t count = ir_tensor_count(stored);
    for (int64_t i = ir_tensor_find_nonfinite(stored); i >= 0 && i < count; i++) {
        if (!isfinite(ir_tensor_get(stored, i)) && ir_tensor_get(exact, i) != -INFINITY)
            return fail_value(d, ir_tensor_get(exact, i), stored->type.dtype, err);
    }
    return true;
}

static bool fail_code(const struct ir_deriver *d, int32_t code, const struct ir_encoding *encoding,
                      struct ir_error *err)
{
    struct ir_text subject = {0};
    name_selection(d, &subject);
    ir_error_set(err, "%s holds %" PRId32 ", which is not %s integer of %d bits",
                 d->weights.count ? ir_text_string(&subject) : "a constant", code,
                 encoding->kind == IR_NUMBER_SIGNED ? "a signed" : "an unsigned", encoding->bits);
    ir_text_fini(&subject);
    return false;
}

/* Packs the i32 elements of `d->band` where they lie, and sends on the bytes that are full. */
static bool send_packed(struct ir_deriver *d, int64_t count, const struct ir_encoding *encoding,
                        struct ir_byte_sink sink, struct ir_error *err)
{
    uint32_t mask = (1U << encoding->bits) - 1, bits = d->spare_bits;
    uint32_t bias = encoding->kind == IR_NUMBER_SIGNED ? mask / 2 + 1 : 0;
    int width = encoding->bits, filled = d->spare_count;
    const uint32_t *codes = d->band;
    uint8_t *start = d->band, *end = start;
    for (int64_t i = 0; i < count; i++) {
        if (codes[i] + bias > mask)
            return fail_code(d, (int32_t)codes[i], encoding, err);
        bits |= (codes[i] & mask) << filled;
        if ((filled += width) >= 8) {
            *end++ = (uint8_t)bits;
            bits >>= 8;
            filled -= 8;
        }
    }
    d->spare_bits = bits;
    d->spare_count = filled;
    return sink.write(sink.user, start, (size_t)(end - start), err);
}

static bool emit_band(struct ir_deriver *d, const struct ir_box *band, enum ir_storage storage,
                      struct ir_byte_sink sink, struct ir_error *err)
{
    plan_band(d, band);
    for (size_t i = 0; i < d->nodes.count; i++) {
        struct node *node = &d->nodes.items[i];
        if (node->pending_uses && !node->kept && !evaluate(d, node, err))
            return false;
    }
    struct ir_tensor exact;
    if (!take(d, &d->nodes.items[d->nodes.count - 1], band, true, &exact, err))
        return false;
    enum ir_dtype dtype = ir_storage_dtype(storage);
    struct ir_type type = ir_box_type(band, dtype);
    struct ir_tensor stored = ir_tensor_borrow(&type, ir_storage_of(dtype), d->band);
    ir_tensor_read(&exact, 0, ir_tensor_count(&exact), stored.storage, d->band);
    bool ok = storage != stored.storage
                  ? send_packed(d, ir_tensor_count(&stored), &ir_encodings[storage], sink, err)
                  : check_range(d, &exact, &stored, err) &&
                        sink.write(sink.user, d->band, ir_tensor_bytes(&stored), err);
    ir_tensor_release(&exact);
    return ok;
}

/* A band of scales or tables stands for many more elements of a weight, so it is shorter. One of
 * indices holds whole groups of rows, or the groups at its ends would be worked out twice. */
static int64_t band_limit(const struct ir_deriver *d)
{
    int64_t limit = BAND_ELEMENTS,
            count = ir_type_count(d->nodes.items[d->nodes.count - 1].op->type);
    for (size_t i = 0; i < d->nodes.count; i++) {
        const struct ir_op *op = d->nodes.items[i].op;
        if (!ir_box_keeps_rows(op))
            continue;
        const struct ir_type *x = ir_operand(op, 0)->type;
        int64_t unit = ir_type_count(x) / op->type->dims[0],
                own = ir_type_span(op->type, 1, op->type->rank);
        if (op->opcode == IR_NEAREST_ENTRY)
            unit = own = ir_max(ir_box_group_rows(op), IR_PANEL_LANES) * x->dims[1];
        if (unit <= BAND_ELEMENTS && count <= ir_type_count(op->type))
            limit = ir_min(limit, BAND_ELEMENTS / unit * own);
    }
    return limit;
}

/* The longest box of at most `limit` adjacent elements that starts at `first`. */
static struct ir_box band_at(const struct ir_type *type, int64_t first, int64_t limit)
{
    struct ir_box band = ir_box_whole(type);
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t step = ir_type_span(type, axis + 1, type->rank);
        int64_t fitting = limit / step;
        band.start[axis] = first / step % type->dims[axis];
        if (fitting) {
            int64_t left = type->dims[axis] - band.start[axis];
            band.size[axis] = fitting < left ? fitting : left;
            break;
        }
        band.size[axis] = 1;
    }
    return band;
}

bool ir_deriver_run(struct ir_deriver *d, enum ir_storage storage, struct ir_byte_sink sink,
                    struct ir_error *err)
{
    if (!widen_selection(d, COMPUTED_LANDMARKS, err))
        return false;
    const struct ir_type *type = d->nodes.items[d->nodes.count - 1].op->type;
    for (size_t i = 0; i < d->nodes.count; i++) {
        struct node *node = &d->nodes.items[i];
        const struct landmark *landmark = landmark_of(d, node->op);
        if (landmark && landmark->value.data) {
            node->value = ir_tensor_share(&landmark->value);
            keep_whole(node);
        }
    }
    bool ok = true;
    d->spare_bits = 0;
    d->spare_count = 0;
    for (int64_t first = 0, limit = band_limit(d); ok && first < ir_type_count(type);) {
        struct ir_box band = band_at(type, first, limit);
        ok = emit_band(d, &band, storage, sink, err);
        first += ir_box_count(&band);
    }
    if (d->loss) {
        ir_tensor_release(&d->loss->scales);
        d->loss->scaled = NULL;
        d->loss = NULL;
    }
    if (ok && d->spare_count)
        ok = sink.write(sink.user, &(uint8_t){(uint8_t)d->spare_bits}, 1, err);
    for (size_t i = 0; i < d->nodes.count; i++) {
        struct node *node = &d->nodes.items[i];
        ir_tensor_release(&node->value);
        *node = (struct node){.op = node->op};
    }
    return ok;
}

void ir_deriver_measure(struct ir_deriver *d, struct ir_loss *loss)
{
    d->loss = loss;
}

static bool write_at_cursor(void *user, const void *bytes, size_t size_bytes, struct ir_error *err)
{
    (void)err;
    char **cursor = user;
    memcpy(*cursor, bytes, size_bytes);
    *cursor += size_bytes;
    return true;
}

bool ir_deriver_fill(struct ir_deriver *d, enum ir_storage storage, void *out, struct ir_error *err)
{
    char *cursor = out;
    return ir_deriver_run(d, storage, (struct ir_byte_sink){write_at_cursor, (void *)&cursor}, err);
}

bool ir_weight_is_moments(const struct ir_op *weight)
{
    ir_for_each_use (use, weight)
        if (use->user->opcode == IR_ERROR_FEEDBACK)
            return true;
    return false;
}
