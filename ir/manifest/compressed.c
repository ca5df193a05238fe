/* The table of a model's compressed weights, for `anec --report` and `anert compare`. */
#include "ir/manifest/manifest.h"

#include <inttypes.h>
#include <math.h>

static void put_error(struct ir_text *out, int width, double error)
{
    if (isnan(error))
        ir_text_printf(out, " %*s", width, "-");
    else
        ir_text_printf(out, " %*.2f%%", width - 1, 100 * error);
}

void ir_print_compressed(const struct ir_compressed_weight *weights, size_t count,
                         struct ir_text *out)
{
    int width = (int)strlen("weight");
    uint64_t elements = 0, bytes = 0;
    bool has_products = false;
    for (size_t i = 0; i < count; i++) {
        width = (int)strlen(weights[i].name) > width ? (int)strlen(weights[i].name) : width;
        elements += weights[i].elements;
        bytes += weights[i].size_bytes;
        has_products |= !isnan(weights[i].product_error);
    }
    ir_text_printf(out, "compressed weights\n  %-*s %-12s %11s %11s %5s %8s%s\n", width, "weight",
                   "form", "elements", "bytes", "bits", "error",
                   has_products ? "  in products" : "");
    for (const struct ir_compressed_weight *w = weights; w < weights + count; w++) {
        ir_text_printf(out, "  %-*s %-12s %11" PRIu64 " %11" PRIu64 " %5.2f", width, w->name,
                       w->form, w->elements, w->size_bytes,
                       8 * (double)w->size_bytes / (double)w->elements);
        put_error(out, 8, w->error);
        if (has_products)
            put_error(out, 12, w->product_error);
        ir_text_putc(out, '\n');
    }
    ir_text_printf(out, "  %-*s %-12s %11" PRIu64 " %11" PRIu64 " %5.2f\n", width, "total", "",
                   elements, bytes, 8 * (double)bytes / (double)elements);
}
