/* Follows every value through two runs of one model, the fp32 reference and then `sim`, and finds
 * where the second first goes wrong. */
#ifndef TOOLS_ANERT_TRACE_H
#define TOOLS_ANERT_TRACE_H

#include "ir/support/vec.h"
#include "tools/anert/error_stats.h"
#include "tools/anert/session.h"

#include <stdio.h>

struct trace_row {
    struct anert_value value; /* Without its data. Its strings are the reference model's. */
    off_t offset;             /* Of the reference's data, in the spool. */
    bool compared;            /* `sim` leaves host blocks to `cpu`, which shows no values. */
    struct error_stats stats;
    const char *dump_name; /* NULL unless it is to be saved. */
};

/* Start with the first two fields. */
struct trace {
    const struct session *session;
    const char *dump_folder;

    IR_VEC(struct trace_row) rows;
    size_t next_row;
    FILE *spool; /* The reference's values, which for a large model would not fit in memory. */
    struct ir_arena arena;
    bool failed; /* And has printed why. */
};

/* Observers for the two runs, whose `user` is the trace. */
void trace_record(void *user, const struct anert_value *value);
void trace_compare(void *user, const struct anert_value *value);

/* Between the runs: saves the reference's values of this name, and has the second run save its own.
 * The name is the source's, the MIL's, FUNCTION.NAME or "all". False after printing why. */
bool trace_dump(struct trace *trace, const char *name);

/* Writes NAME.npy, or NAME.SUFFIX.npy, with floats as f32. */
bool trace_save(struct trace *trace, const char *name, const char *suffix, struct ir_tensor tensor);

void trace_print_rows(const struct trace *trace);

/* The first overflow, undefined result, underflow and large loss, at their source lines. */
void trace_print_findings(const struct trace *trace, double tolerance);

void trace_fini(struct trace *trace);

#endif
