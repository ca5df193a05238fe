/* Rounding to the entries of a table, with each column's error carried into those that follow.
 *
 * The method is GPTQ's (Frantar et al., 2022), in the form that QuIP gives it (Chee et al., 2023),
 * which needs no inverse. A row with errors e adds e H e' to the squared error of a product, where
 * H is the inputs' second moments. With H = M'M and M lower triangular that is the sum over p of
 * (M[p] e)^2, and term p is least if column p aims at its weight plus the sum over k < p of
 * M[p][k] / M[p][p] e[k]. Columns with the largest inputs go first, as most are left to repair
 * them.
 *
 * For each block of columns, error_feedback gives a matrix with those quotients below its diagonal.
 * The diagonal says which column comes at each step. */
#include "ir/eval/family.h"
#include "ir/eval/moments.h"
#include "ir/eval/panel.h"

#include <math.h>
#include <stdlib.h>

/* This part of the mean of the diagonal is added to it, since the samples are few. */
#define DAMPING 0.01

enum { MAX_ENTRIES = 256 };

struct ranked {
    float value;
    int32_t index;
};

static int compare_ranked(const void *a, const void *b)
{
    const struct ranked *x = a, *y = b;
    return x->value < y->value ? -1 : x->value > y->value ? 1 : x->index - y->index;
}

/* Completes `lanes` columns of a row of a Cholesky factor, from column `first` on. `sums` has what
 * the earlier columns take from them. False if the matrix is not positive definite. */
static bool solve_row(float *matrix, int64_t size, int64_t row, int64_t first, int64_t lanes,
                      const float *sums)
{
    float *own = matrix + row * size + first;
    for (int64_t lane = 0; lane < lanes && first + lane <= row; lane++) {
        const float *other = matrix + (first + lane) * size + first;
        float rest = own[lane] - sums[lane];
        for (int64_t k = 0; k < lane; k++)
            rest -= own[k] * other[k];
        if (own == other && !(rest > 0))
            return false;
        own[lane] = own == other ? sqrtf(rest) : rest / other[lane];
    }
    return true;
}

/* In place, on the lower triangle. */
static bool cholesky(float *matrix, int64_t size, ir_panel_row *panel)
{
    ir_panel_row sums[IR_PANEL_ROWS];
    for (int64_t first = 0; first < size; first += IR_PANEL_LANES) {
        int64_t lanes = ir_min(IR_PANEL_LANES, size - first);
        ir_panel_fill(panel, matrix + first * size, size, lanes, first);
        for (int64_t top = first; top < size; top += IR_PANEL_ROWS) {
            int64_t rows = ir_min(IR_PANEL_ROWS, size - top);
            ir_panel_product(sums, matrix + top * size, size, rows, panel[0], first);
            for (int64_t row = 0; row < rows; row++)
                if (!solve_row(matrix, size, top + row, first, lanes, sums[row]))
                    return false;
        }
    }
    return true;
}

struct workspace {
    struct ranked *order; /* The columns by their moments, from the last step to the first. */
    float *factor;
    ir_panel_row *panel;
};

/* Cholesky's factor of the moments in reverse order is M, transposed and reversed. */
static bool factor_block(const struct workspace *w, const float *triangle, int64_t size,
                         float *feedback)
{
    double mean = 0;
    for (int64_t i = 0; i < size; i++) {
        w->order[i] = (struct ranked){triangle[ir_triangle(i) + i], (int32_t)i};
        mean += w->order[i].value / (double)size;
    }
    if (!isfinite(mean))
        return false;
    qsort(w->order, (size_t)size, sizeof *w->order, compare_ranked);
    float unit = mean > 0 ? (float)(1 / mean) : 0;
    for (int64_t i = 0; i < size; i++) {
        for (int64_t j = 0, a = w->order[i].index; j <= i; j++) {
            int64_t b = w->order[j].index;
            w->factor[i * size + j] = unit * triangle[ir_triangle(ir_max(a, b)) + ir_min(a, b)];
        }
        w->factor[i * size + i] += (float)DAMPING;
    }
    if (!cholesky(w->factor, size, w->panel))
        return false;
    memset(feedback, 0, (size_t)(size * size) * sizeof *feedback);
    for (int64_t first = 0; first < size; first += IR_PANEL_LANES) {
        for (int64_t i = first; i < size; i++)
            for (int64_t j = first; j < ir_min(first + IR_PANEL_LANES, i + 1); j++)
                feedback[(size - 1 - j) * size + size - 1 - i] =
                    i == j ? (float)w->order[i].index
                           : w->factor[i * size + j] / w->factor[j * size + j];
    }
    return true;
}

bool ir_eval_error_feedback(const struct ir_eval_call *call)
{
    int64_t size = call->op->type->dims[1];
    struct workspace w = {malloc((size_t)size * sizeof *w.order),
                          malloc((size_t)(size * size) * sizeof *w.factor),
                          malloc((size_t)size * sizeof *w.panel)};
    bool ok = (w.order && w.factor && w.panel) || ir_fail_memory(call->err);
    for (int64_t block = 0; ok && block < call->op->type->dims[0]; block++)
        ok = factor_block(&w, ir_tensor_address(&call->operands[0], block * ir_triangle(size)),
                          size, ir_tensor_address(call->out, block * size * size)) ||
             ir_fail(call->err, "error_feedback: these are not the second moments of any samples");
    free(w.order);
    free(w.factor);
    free(w.panel);
    return ok;
}

/* A table in rising order, with the points at which the nearest entry changes. */
struct sorted_table {
    struct ranked entries[MAX_ENTRIES];
    float bounds[MAX_ENTRIES];
    int count;
    int64_t group;
};

static void sort_table(struct sorted_table *sorted, const struct ir_tensor *tables, int64_t group)
{
    if (sorted->count && sorted->group == group)
        return;
    sorted->group = group;
    sorted->count = (int)tables->type.dims[1];
    const float *table = ir_tensor_address(tables, group * sorted->count);
    for (int i = 0; i < sorted->count; i++)
        sorted->entries[i] = (struct ranked){isnan(table[i]) ? INFINITY : table[i], i};
    qsort(sorted->entries, (size_t)sorted->count, sizeof *sorted->entries, compare_ranked);
    for (int i = 1; i < sorted->count; i++)
        sorted->bounds[i] = sorted->entries[i - 1].value / 2 + sorted->entries[i].value / 2;
}

static struct ranked nearest(const struct sorted_table *table, float x)
{
    int at = 0;
    for (int step = table->count / 2; step; step /= 2)
        at += -(x > table->bounds[at + step]) & step;
    return table->entries[at];
}

/* Up to IR_PANEL_LANES rows, which are rounded side by side. */
struct strip {
    const float *x;
    int32_t *indices;
    int64_t lanes, columns;
    struct sorted_table tables[IR_PANEL_LANES];
    ir_panel_row errors[IR_MAX_MOMENT_BLOCK]; /* By step. */
};

static bool round_block(struct strip *s, const float *feedback, int64_t size, int64_t first_column)
{
    ir_panel_row carried[IR_PANEL_ROWS];
    for (int64_t step = 0; step < size; step++) {
        const float *shares = feedback + step * size;
        int64_t top = step - step % IR_PANEL_ROWS;
        if (step == top)
            ir_panel_product(carried, shares, size, ir_min(IR_PANEL_ROWS, size - top), s->errors[0],
                             top);
        ir_panel_row aim;
        memcpy(aim, carried[step - top], sizeof aim);
        for (int64_t k = top; k < step; k++)
            for (int lane = 0; lane < IR_PANEL_LANES; lane++)
                aim[lane] += shares[k] * s->errors[k][lane];
        if (!(shares[step] >= 0 && shares[step] < (float)size))
            return false;
        int64_t column = first_column + (int64_t)shares[step];
        memset(s->errors[step], 0, sizeof s->errors[step]);
        for (int64_t lane = 0; column < s->columns && lane < s->lanes; lane++) {
            float x = s->x[lane * s->columns + column];
            struct ranked entry = nearest(&s->tables[lane], x + aim[lane]);
            s->indices[lane * s->columns + column] = entry.index;
            s->errors[step][lane] = x - entry.value;
        }
    }
    return true;
}

static bool round_strip(struct strip *s, const struct ir_tensor *feedback)
{
    for (int64_t lane = 0; lane < s->lanes; lane++)
        for (int64_t i = lane * s->columns; i < (lane + 1) * s->columns; i++)
            s->indices[i] = feedback ? 0 : nearest(&s->tables[lane], s->x[i]).index;
    for (int64_t block = 0; feedback && block < feedback->type.dims[0]; block++) {
        int64_t size = feedback->type.dims[1];
        if (!round_block(s, ir_tensor_address(feedback, block * size * size), size, block * size))
            return false;
    }
    return true;
}

bool ir_eval_nearest_entry(const struct ir_eval_call *call)
{
    const struct ir_tensor *x = &call->operands[0], *tables = &call->operands[1];
    int64_t rows = x->type.dims[0], columns = x->type.dims[1];
    int64_t group_rows = rows / tables->type.dims[0];
    struct strip *s = calloc(1, sizeof *s);
    bool ok = s || ir_fail_memory(call->err);
    for (int64_t row = 0; ok && row < rows; row += IR_PANEL_LANES) {
        s->x = ir_tensor_address(x, row * columns);
        s->indices = ir_tensor_address(call->out, row * columns);
        s->lanes = ir_min(IR_PANEL_LANES, rows - row);
        s->columns = columns;
        for (int64_t lane = 0; lane < s->lanes; lane++) {
            if (lane)
                s->tables[lane] = s->tables[lane - 1];
            sort_table(&s->tables[lane], tables, (row + lane) / group_rows);
        }
        ok = round_strip(s, call->op->operand_count > 2 ? &call->operands[2] : NULL) ||
             ir_fail(call->err, "nearest_entry: the feedback names a column that is not there");
    }
    free(s);
    return ok;
}
