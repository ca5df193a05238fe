/* Follows every value through two runs of one model, the fp32 reference and then `sim`, and finds
 * where the second first goes wrong. */
#ifndef TOOLS_ANERT_TRACE_H
#define TOOLS_ANERT_TRACE_H

#include "ir/support/vec.h"
#include "tools/anert/gap.h"
#include "tools/anert/session.h"

#include <stdio.h>

struct trace_row {
    struct anert_value value; /* Without its data. Its strings are the reference model's. */
    off_t offset;             /* Of the reference's data, in the spool. */
    bool compared;            /* `sim` leaves host blocks to `cpu`, which shows no values. */
    struct gap gap;
};

/* Start with the first three fields. */
struct trace {
    const struct session *session;
    struct cli_list dumps; /* Names of values to save, or "all". */
    const char *dump_folder;

    IR_VEC(struct trace_row) rows;
    size_t next_row;
    FILE *spool; /* The reference's values, which for a large model would not fit in memory. */
    bool failed; /* And has printed why. */
};

/* Observers for the two runs, whose `user` is the trace. */
void trace_record(void *user, const struct anert_value *value);
void trace_compare(void *user, const struct anert_value *value);

/* Whether every name in `dumps` is that of a recorded value. If not, it has printed which. */
bool trace_check_dumps(const struct trace *trace);

void trace_print_rows(const struct trace *trace);

/* The first overflow, undefined result, underflow and large loss, at their source lines. */
void trace_print_findings(const struct trace *trace, double tolerance);

void trace_fini(struct trace *trace);

#endif
