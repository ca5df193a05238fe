/* Holds MIL against the rules of ir/target/rules.def. */
#ifndef IR_MIL_CHECK_H
#define IR_MIL_CHECK_H

#include "ir/mil/import.h"
#include "ir/target/departures.h"

enum mil_check_purpose {
    /* The compiler's last step. Every rule that the target obeys is an error, but for those that
     * depend on values or concern speed, which are left out. */
    MIL_CHECK_OUTPUT,
    /* Before `sim` loads a program: the same, less the layout of ports, which `sim` imitates. */
    MIL_CHECK_LOAD,
    /* `anec --check`. Disputed rules and hazards are warnings, and speed gets remarks. Validity
     * is checked in full, blobs included. */
    MIL_CHECK_REVIEW,
    /* Before a repair: only whether it is MIL at all, in the ways that the importer does not see.
     */
    MIL_CHECK_VALIDITY,
};

/* Counts of breaches, repeats included. */
struct mil_check_totals {
    size_t invalid, refused, leaving, disputed, hazards;
    size_t unread_blobs; /* Their files are absent. */
    unsigned refusing_chips, doubtful_chips;
};

struct mil_check_options {
    enum mil_check_purpose purpose;
    const struct ir_target *target;
    bool name_chips;              /* Says which chips each breach concerns, for `--target all`. */
    struct mil_blob_reader blobs; /* Optional, and for a review only. */
    struct ir_diags *diags;
    struct mil_check_totals *totals; /* Optional; added to. */
};

/* Reports each breach with the rule's name, symptom and fix; repeats come as notes to the first.
 * A function that is `on_host` need only be valid. False if there was an error. */
bool mil_check_function(const struct mil_function *function,
                        const struct mil_check_options *options);
bool mil_check(const struct mil_program *program, const struct mil_check_options *options);

/* Lists the statements of a valid function that the engine would refuse, and reports nothing. */
void mil_find_departures(const struct mil_function *function, const struct ir_target *target,
                         struct ir_departures *out);

#endif
