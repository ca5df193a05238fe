/* Runs the steps of the analysis, and puts its findings into words. */
#include "passes/precision/facts.h"

#include <stdio.h>
#include <stdlib.h>

static bool has_wide_types(const struct ir_graph *graph)
{
    if (!graph->census.dtypes[IR_F32] && !graph->census.dtypes[IR_I32])
        return false;
    ir_for_each_region (region, graph)
        ir_for_each_op (op, region)
            if (op->type->dtype == IR_F32 || op->type->dtype == IR_I32)
                return true;
    return false;
}

bool precision_analyze(struct precision *out, const struct ir_graph *graph)
{
    *out = (struct precision){0};
    if (!has_wide_types(graph))
        return true;
    out->facts = calloc(graph->op_id_limit, sizeof *out->facts);
    if (!out->facts)
        return false;
    out->count = graph->op_id_limit;
    ir_for_each_region (region, graph) {
        ir_for_each_op (op, region) {
            precision_find_bounds(out, op);
            precision_find_guard(out, op);
        }
    }
    for (const struct ir_region *region = graph->outputs; region; region = region->prev)
        ir_for_each_op_reverse (op, region)
            precision_find_need(out, op);
    return true;
}

void precision_fini(struct precision *precision)
{
    free(precision->facts);
    *precision = (struct precision){0};
}

const struct precision_fact *precision_of(const struct precision *precision, const struct ir_op *op)
{
    static const struct precision_fact nothing;
    return op->id < precision->count ? &precision->facts[op->id] : &nothing;
}

struct ir_spelling precision_explain(const struct precision_fact *fact)
{
    struct ir_spelling why = {"it works on integers that may be above 2048, which fp16 rounds"};
    if (fact->cause == PRECISION_HUGE)
        snprintf(why.text, sizeof why.text, "it works on numbers near %g, and fp16 ends at 65504",
                 fact->culprit);
    else if (fact->cause == PRECISION_TINY)
        snprintf(why.text, sizeof why.text, "it works on numbers near %g, too small for fp16",
                 fact->culprit);
    else if (fact->cause == PRECISION_GUARD)
        snprintf(why.text, sizeof why.text,
                 "it is part of a guard against zero, and fp16 cannot hold the guard's %g",
                 fact->culprit);
    else if (fact->cause == PRECISION_DIGITS)
        snprintf(why.text, sizeof why.text, "fp16 has too few digits for numbers near %g",
                 fact->culprit);
    else if (fact->cause == PRECISION_STEPS)
        snprintf(why.text, sizeof why.text,
                 "it leads to an integer, a remainder or a sine, which magnify any rounding");
    else if (fact->cause == PRECISION_NOT_FINITE)
        snprintf(why.text, sizeof why.text,
                 "it leads to a test for NaN or infinity, which fp16 and the engine would change");
    else if (fact->cause == PRECISION_UNDERFLOW)
        snprintf(why.text, sizeof why.text,
                 "it leads to the log of a probability, which fp16 may round to 0");
    return why;
}
