/* The error measures of anert compare. */
#include "tools/anert/error_stats.h"

#include "ir/eval/engine.h"

#include <math.h>
#include <stdio.h>

static double element(const struct ir_tensor *tensor, int64_t index)
{
    if (tensor->storage == IR_STORE_F32)
        return ((const float *)tensor->data)[index];
    return ir_tensor_get(tensor, index);
}

static double ratio_of_lengths(double squares, double reference_squares)
{
    return squares == 0 ? 0 : sqrt(squares / reference_squares);
}

struct error_stats error_stats_between(const struct ir_tensor *value,
                                       const struct ir_tensor *reference)
{
    struct error_stats stats = {.count = ir_tensor_count(value), .min = NAN, .max = NAN};
    double errors = 0, tiny_errors = 0, values = 0, references = 0, products = 0;
    for (int64_t i = 0; i < stats.count; i++) {
        double x = element(value, i), r = element(reference, i);
        if (isnan(r)) {
            stats.undefined += !isnan(x);
            continue;
        }
        double error = x == r ? 0 : fabs(x - r);
        error = isnan(error) ? INFINITY : error;
        stats.largest_error = error > stats.largest_error ? error : stats.largest_error;
        errors += error * error;
        if (isinf(r))
            continue;
        stats.min = stats.min < r ? stats.min : r;
        stats.max = stats.max > r ? stats.max : r;
        stats.overflows += isinf(x) != 0;
        stats.positive_overflows += x == INFINITY;
        if (fabs(r) < IR_F16_MIN_NORMAL && fabs(x) < IR_F16_MIN_NORMAL)
            tiny_errors += error * error;
        values += x * x;
        references += r * r;
        products += x * r;
    }
    stats.relative_error = ratio_of_lengths(errors, references);
    stats.tiny_error = ratio_of_lengths(tiny_errors, references);
    stats.cosine = errors == 0 ? 1 : products / sqrt(values * references);
    return stats;
}

void error_stats_print_headings(void)
{
    printf(" %10s %10s %9s %9s", "min", "max", "max error", "relative");
}

void error_stats_print(const struct error_stats *stats)
{
    printf(" %10.4g %10.4g %9.2g %9.2g", stats->min, stats->max, stats->largest_error,
           stats->relative_error);
}
