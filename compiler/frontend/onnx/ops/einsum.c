/* Einsum, as transposes and matrix products, taking the operands from left to right.
 *
 * Axes of size 1 are dropped at the start and put back at the end, which is all that broadcasting
 * needs. A set of labels is a mask of bits. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/math.h"

/* The letters come first, in the order of an implicit result; then the axes of "...". */
enum { LETTERS = 52, LABELS = LETTERS + IR_MAX_RANK, MAX_OPERANDS = 32 };

struct term {
    struct ir_op *op;
    struct ir_ints labels;
};

struct einsum {
    struct onnx_node *n;
    const char *equation;
    int64_t sizes[LABELS];
    int counts[LABELS];
};

static uint64_t bit(int64_t label)
{
    return UINT64_C(1) << label;
}

static uint64_t set_of(struct ir_ints labels)
{
    uint64_t set = 0;
    for (int i = 0; i < labels.count; i++)
        set |= bit(labels.at[i]);
    return set;
}

static struct ir_ints among(struct ir_ints labels, uint64_t set)
{
    struct ir_ints kept = {0};
    for (int i = 0; i < labels.count; i++)
        if (set & bit(labels.at[i]))
            kept.at[kept.count++] = labels.at[i];
    return kept;
}

static void append(struct einsum *e, struct ir_ints *list, int64_t item)
{
    if (list->count == IR_MAX_RANK)
        onnx_refuse(e->n, "'%s' needs a tensor of more than %d axes", e->equation, IR_MAX_RANK);
    list->at[list->count++] = item;
}

static struct ir_ints joined(struct einsum *e, struct ir_ints first, struct ir_ints second)
{
    for (int i = 0; i < second.count; i++)
        append(e, &first, second.at[i]);
    return first;
}

static struct ir_ints sizes_of(const struct einsum *e, struct ir_ints labels)
{
    for (int i = 0; i < labels.count; i++)
        labels.at[i] = e->sizes[labels.at[i]];
    return labels;
}

static int64_t span_of(const struct einsum *e, struct ir_ints labels)
{
    int64_t span = 1;
    for (int i = 0; i < labels.count; i++)
        span *= e->sizes[labels.at[i]];
    return span;
}

static _Noreturn void refuse_equation(struct einsum *e)
{
    onnx_refuse(e->n, "the equation '%s' does not fit the inputs", e->equation);
}

/* Reads the labels up to a comma or an arrow. "..." stands for `rank` less the letters, or with a
 * rank of -1 for every axis that it stood for in the operands. */
static struct ir_ints parse_labels(struct einsum *e, const char **text, int rank)
{
    struct ir_ints labels = {0};
    const char *end = *text + strcspn(*text, ",-");
    int letters = 0;
    for (const char *at = *text; at < end; at++)
        letters += *at != '.' && *at != ' ';
    for (bool had_dots = false; *text < end; ++*text) {
        char c = **text;
        if ((c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z')) {
            append(e, &labels, c <= 'Z' ? c - 'A' : c - 'a' + LETTERS / 2);
        } else if (!had_dots && ir_has_prefix(*text, "...")) {
            for (int label = LETTERS; label < LABELS; label++)
                if (rank < 0 ? e->counts[label] > 0 : LABELS - label <= rank - letters)
                    append(e, &labels, label);
            had_dots = true;
            *text += 2;
        } else if (c != ' ') {
            refuse_equation(e);
        }
    }
    if (rank >= 0 && labels.count != rank)
        refuse_equation(e);
    return labels;
}

static struct ir_op *arranged(struct einsum *e, struct term term, struct ir_ints order)
{
    struct ir_ints perm = {.count = order.count};
    for (int i = 0; i < order.count; i++)
        while (term.labels.at[perm.at[i]] != order.at[i])
            perm.at[i]++;
    return ir_transpose(e->n->b, term.op, perm);
}

/* Takes the diagonal of two axes, which becomes the last axis. */
static struct term diagonal(struct einsum *e, struct term term, int first, int second)
{
    struct ir_builder *b = e->n->b;
    struct ir_ints perm = {0}, labels = {0};
    for (int i = 0; i < term.labels.count; i++)
        if (i != first && i != second) {
            append(e, &perm, i);
            append(e, &labels, term.labels.at[i]);
        }
    append(e, &labels, term.labels.at[first]);
    struct ir_ints shape = sizes_of(e, labels);
    int64_t size = shape.at[shape.count - 1];
    shape.at[shape.count - 1] = size * size;
    struct ir_op *x = ir_transpose(b, term.op, joined(e, perm, IR_INTS(first, second)));
    return (struct term){ir_strided_slice(b, ir_reshape(b, x, shape), -1, 0, size, size + 1),
                         labels};
}

static struct term read_operand(struct einsum *e, int index, const char **text)
{
    struct ir_op *x = onnx_operand(e->n, index);
    struct ir_ints all = parse_labels(e, text, x->type->rank);
    struct term term = {0};
    for (int i = 0; i < all.count; i++) {
        int64_t *size = &e->sizes[all.at[i]], own = x->type->dims[i];
        if (*size > 1 && own > 1 && own != *size)
            refuse_equation(e);
        *size = ir_max(*size, own);
        e->counts[all.at[i]]++;
        if (own > 1)
            append(e, &term.labels, all.at[i]);
    }
    term.op = ir_reshape(e->n->b, x, sizes_of(e, term.labels));
    for (int i = 0; i < term.labels.count; i++)
        for (int j = i + 1; j < term.labels.count; j++)
            if (term.labels.at[i] == term.labels.at[j]) {
                term = diagonal(e, term, i, j);
                j = i;
            }
    return term;
}

static struct ir_ints read_result(struct einsum *e, const char *text)
{
    struct ir_ints labels = {0};
    if (ir_has_prefix(text, "->")) {
        text += 2;
        labels = parse_labels(e, &text, -1);
    } else {
        for (int i = 0; i < LABELS; i++) {
            int label = (i + LETTERS) % LABELS;
            if (label >= LETTERS ? e->counts[label] > 0 : e->counts[label] == 1)
                append(e, &labels, label);
        }
    }
    for (int i = 0; i < labels.count; i++)
        if (!e->counts[labels.at[i]])
            refuse_equation(e);
    if (*text || __builtin_popcountll(set_of(labels)) != labels.count)
        refuse_equation(e);
    return labels;
}

static struct term summed_to(struct einsum *e, struct term term, uint64_t needed)
{
    struct ir_ints axes = {0};
    for (int i = 0; i < term.labels.count; i++)
        if (!(needed & bit(term.labels.at[i])))
            append(e, &axes, i);
    if (axes.count)
        term.op = ir_reduce_over(e->n->b, IR_REDUCE_SUM, term.op, axes, false);
    return (struct term){term.op, among(term.labels, needed)};
}

static struct ir_op *as_matrices(struct einsum *e, struct term term, struct ir_ints batch,
                                 struct ir_ints rows, struct ir_ints columns)
{
    struct ir_op *x = arranged(e, term, joined(e, joined(e, batch, rows), columns));
    struct ir_ints shape = batch.count > 2 ? IR_INTS(span_of(e, batch)) : sizes_of(e, batch);
    return ir_reshape(e->n->b, x, joined(e, shape, IR_INTS(span_of(e, rows), span_of(e, columns))));
}

static struct term contract(struct einsum *e, struct term x, struct term y, uint64_t needed)
{
    x = summed_to(e, x, needed | set_of(y.labels));
    y = summed_to(e, y, needed | set_of(x.labels));
    uint64_t shared = set_of(x.labels) & set_of(y.labels);
    struct ir_ints batch = among(x.labels, shared & needed),
                   inner = among(x.labels, shared & ~needed);
    struct ir_ints rows = among(x.labels, ~shared), columns = among(y.labels, ~shared);
    struct ir_op *left = as_matrices(e, x, batch, rows, inner);
    struct ir_op *right = as_matrices(e, y, batch, inner, columns);
    struct ir_op *product =
        inner.count ? onnx_product(e->n, left, right) : ir_binary(e->n->b, IR_MUL, left, right);
    struct ir_ints labels = joined(e, joined(e, batch, rows), columns);
    return (struct term){onnx_checked(e->n, ir_reshape(e->n->b, product, sizes_of(e, labels))),
                         labels};
}

static void import_einsum(struct onnx_node *n)
{
    const OnnxPb__Attribute *equation = onnx_attribute(n, "equation", ONNX_TEXT);
    if (!equation)
        onnx_refuse(n, "it has no equation");
    struct einsum e = {n, .equation = onnx_text(n, equation->text)};
    struct term terms[MAX_OPERANDS] = {0};
    const char *text = e.equation;
    for (int i = 0; i < n->input_count; i++) {
        if (i && *text++ != ',')
            refuse_equation(&e);
        terms[i] = read_operand(&e, i, &text);
    }
    struct ir_ints labels = read_result(&e, text);
    struct term result = terms[0];
    for (int i = 1; i < n->input_count; i++) {
        uint64_t needed = set_of(labels);
        for (int j = i + 1; j < n->input_count; j++)
            needed |= set_of(terms[j].labels);
        result = contract(&e, result, terms[i], needed);
    }
    result = summed_to(&e, result, set_of(labels));
    struct ir_op *x = arranged(&e, result, among(labels, set_of(result.labels)));
    onnx_return(n, ir_reshape(n->b, x, sizes_of(&e, labels)));
}

const struct onnx_op onnx_einsum_ops[] = {
    {"Einsum", import_einsum, .inputs = {1, MAX_OPERANDS}, "equation"},
    {0},
};
