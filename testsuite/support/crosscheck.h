/* Takes one GIR text through the whole toolchain, and holds every stage to the source's results:
 * the graph after each pass, that graph printed and parsed again, and the emitted files on each
 * back end. The text may give values in comments; see annotations.h. */
#ifndef TESTSUITE_SUPPORT_CROSSCHECK_H
#define TESTSUITE_SUPPORT_CROSSCHECK_H

#include "compiler/frontend/gir/gir.h"
#include "compiler/output/form.h"

struct crosscheck {
    struct gir_options gir;
    struct ir_target target;
    const struct output_form *form;
    struct pass_list passes;
    bool no_optimization;
    /* The passes are a whole pipeline: it also compiles a dump from halfway, or from its end.
     * That changes nothing in an artifact's graph, whose ports mark it as laid out. */
    bool whole_pipeline;
    bool ends_only; /* Checks what the back ends give, and no stage before. */
    const char *const *backends;
    size_t backend_count;
    uint64_t seed;
    int extra_runs; /* As in struct numerics. */

    struct ir_text *log; /* Optional: receives warnings, and the outputs if `print` is set. */
    bool print;

    /* Running totals of output elements, and of those that rounding leaves stable enough to check.
     */
    int64_t element_count, checked_count;
    bool compiler_warned, backend_warned; /* In the last run. */
};

/* Chooses sim and cpu, and the engine too under `make test BACKEND=ane`. */
void crosscheck_use_usual_backends(struct crosscheck *check);

/* The error starts with the stage that failed. */
bool crosscheck_run(struct crosscheck *check, const char *path, const char *text,
                    struct ir_error *err);

#endif
