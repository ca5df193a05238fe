/* A table for each group of rows, by k-means. The numbers are first counted into bins, so that a
 * round costs only as much as the table is long.
 *
 * The entries start over the whole range, as densely as the cube root of the numbers' density,
 * which is best for a long table (Panter and Dite, 1951). Started at quantiles they never reach the
 * few large weights, and started evenly too many stay among them. */
#include "ir/eval/family.h"
#include "ir/eval/moments.h"

#include <math.h>
#include <stdlib.h>

enum { BINS_PER_ENTRY = 64, MAX_ENTRIES = 256, MAX_ROUNDS = 64 };

/* Sums over the bins before this one. */
struct bin {
    double mass, moment;
};

struct histogram {
    struct bin *bins;
    int64_t count;
    double least, most, bins_per_unit;
};

static int64_t bin_of(const struct histogram *h, double x)
{
    double place = (x - h->least) * h->bins_per_unit;
    return place > 0 ? ir_min((int64_t)place, h->count - 1) : 0;
}

/* False if a number is not finite. */
static bool count_into(struct histogram *h, const float *x, int64_t rows, int64_t columns,
                       const double *importance)
{
    float least = x[0], most = x[0];
    for (int64_t i = 0; i < rows * columns; i++) {
        if (!isfinite(x[i]))
            return false;
        least = x[i] < least ? x[i] : least;
        most = x[i] > most ? x[i] : most;
    }
    h->least = least;
    h->most = most;
    h->bins_per_unit = most > least ? (double)h->count / (h->most - h->least) : 0;
    memset(h->bins, 0, (size_t)(h->count + 1) * sizeof *h->bins);
    for (int64_t row = 0; row < rows; row++, x += columns) {
        for (int64_t i = 0; i < columns; i++) {
            struct bin *bin = &h->bins[bin_of(h, x[i]) + 1];
            bin->mass += importance[i];
            bin->moment += importance[i] * x[i];
        }
    }
    for (int64_t i = 0; i < h->count; i++) {
        h->bins[i + 1].mass += h->bins[i].mass;
        h->bins[i + 1].moment += h->bins[i].moment;
    }
    return true;
}

/* Moves each entry to the mean of the numbers that are nearest to it. Says whether any moved. */
static bool recentre(const struct histogram *h, float *table, int64_t entries)
{
    bool moved = false;
    const struct bin *first = h->bins;
    for (int64_t i = 0; i < entries; i++) {
        const struct bin *end =
            &h->bins[i + 1 < entries ? bin_of(h, ((double)table[i] + table[i + 1]) / 2) : h->count];
        if (end->mass <= first->mass)
            continue;
        float mean = (float)((end->moment - first->moment) / (end->mass - first->mass));
        moved |= mean != table[i];
        table[i] = mean;
        first = end;
    }
    return moved;
}

/* Makes the entries multiples of one power of two, by at most 127. A processor can then look them
 * up as bytes, and multiply in integers. */
static void snap_to_bytes(float *table, int64_t entries)
{
    int exponent;
    frexp(fmaxf(fabsf(table[0]), fabsf(table[entries - 1])) / (INT8_MAX + 0.49), &exponent);
    for (int64_t i = 0; i < entries; i++)
        table[i] = ldexpf(rintf(ldexpf(table[i], -exponent)), exponent);
}

static void spread_entries(const struct histogram *h, float *table, int64_t entries)
{
    enum { CELLS_PER_ENTRY = 2, BINS_PER_CELL = BINS_PER_ENTRY / CELLS_PER_ENTRY };
    double shares[CELLS_PER_ENTRY * MAX_ENTRIES + 1] = {0}; /* Of the cells before each. */
    int64_t cells = CELLS_PER_ENTRY * entries, cell = 0;
    for (int64_t i = 0; i < cells; i++) {
        const struct bin *first = &h->bins[i * BINS_PER_CELL];
        shares[i + 1] = shares[i] + cbrt(first[BINS_PER_CELL].mass - first->mass);
    }
    table[0] = (float)h->least;
    for (int64_t i = 1; i < entries; i++) {
        double wanted = shares[cells] * ((double)i / (double)(entries - 1));
        while (shares[cell + 1] < wanted)
            cell++;
        double place = (double)cell + (wanted - shares[cell]) / (shares[cell + 1] - shares[cell]);
        table[i] = (float)(h->least + (h->most - h->least) * place / (double)cells);
    }
}

static void fit(const struct histogram *h, float *table, int64_t entries)
{
    spread_entries(h, table, entries);
    for (int round = 0; round < MAX_ROUNDS && recentre(h, table, entries); round++)
        continue;
    if (entries <= INT8_MAX)
        snap_to_bytes(table, entries);
}

/* A column counts by the size of its inputs, and a little in any case. */
static void weigh_columns(double *importance, int64_t columns, const float *moments)
{
    int64_t block = ir_moment_block(columns);
    double mean = 0;
    for (int64_t i = 0; moments && i < columns; i++) {
        double square = moments[i / block * ir_triangle(block) + ir_triangle(i % block + 1) - 1];
        importance[i] = square > 0 && isfinite(square) ? square : 0;
        mean += importance[i] / (double)columns;
    }
    for (int64_t i = 0; i < columns; i++)
        importance[i] = mean > 0 ? importance[i] / mean + 0.01 : 1;
}

bool ir_eval_fit_palette(const struct ir_eval_call *call)
{
    const struct ir_tensor *x = &call->operands[0];
    int64_t entries = call->op->type->dims[1], columns = x->type.dims[1];
    int64_t rows = call->op->attrs->compressed.group_rows;
    struct histogram h = {.count = entries * BINS_PER_ENTRY};
    h.bins = malloc((size_t)(h.count + 1) * sizeof *h.bins);
    double *importance = malloc((size_t)columns * sizeof *importance);
    bool ok = h.bins && importance;
    if (ok)
        weigh_columns(importance, columns,
                      call->op->operand_count > 1 ? call->operands[1].data : NULL);
    for (int64_t group = 0; ok && group < call->op->type->dims[0]; group++) {
        float *table = ir_tensor_address(call->out, group * entries);
        if (count_into(&h, ir_tensor_address(x, group * rows * columns), rows, columns, importance))
            fit(&h, table, entries);
        else
            for (int64_t i = 0; i < entries; i++)
                table[i] = NAN;
    }
    free(h.bins);
    free(importance);
    return ok || ir_fail_memory(call->err);
}
