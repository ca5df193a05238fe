/* Values that a GIR test gives in its comments:
 *
 *     // VALUES x = 1000 1*63        an input or a weight; the list repeats to fill it
 *     // VALUES w = normal 50        seeded, with that deviation
 *     // EXPECT y = 8 0.008*63       an output, to 0.4%, wherever it is computed
 *     // EXPECT-SIM y = inf          on `sim` alone, in place of every other check */
#ifndef TESTSUITE_SUPPORT_ANNOTATIONS_H
#define TESTSUITE_SUPPORT_ANNOTATIONS_H

#include "ir/eval/tensor.h"
#include "ir/support/vec.h"

enum annotation_kind { ANNOTATION_VALUES, ANNOTATION_EXPECT, ANNOTATION_EXPECT_SIM };

struct annotation {
    enum annotation_kind kind;
    const char *name;
    double deviation; /* 0 unless it is seeded. */
    IR_VEC(double) numbers;
    bool used;
};

struct annotations {
    IR_VEC(struct annotation) list;
    struct ir_arena arena;
};

bool annotations_read(struct annotations *out, const char *text, struct ir_error *err);
void annotations_fini(struct annotations *annotations);

/* NULL when there is none. Marks it as used. */
const struct annotation *annotations_find(struct annotations *annotations,
                                          enum annotation_kind kind, const char *name);

bool annotation_fill(const struct annotation *annotation, uint64_t seed, struct ir_tensor *tensor,
                     struct ir_error *err);
bool annotation_check(const struct annotation *annotation, const struct ir_tensor *tensor,
                      struct ir_error *err);

#endif
