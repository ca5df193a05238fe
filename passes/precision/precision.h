/* Where fp16 would change what a graph means, and what keeps the meaning (docs/precision.md).
 *
 * Placement asks which ops to keep off the engine, and narrow-types which of the rest to rewrite or
 * to warn of. The analysis reads constants, and never a weight's values. */
#ifndef PASSES_PRECISION_PRECISION_H
#define PASSES_PRECISION_PRECISION_H

#include "ir/build.h"

/* What an op needs. Each is stronger than the one before. */
enum precision_need {
    PRECISION_ANY,
    PRECISION_WISH, /* fp32 guards against unusual inputs, but is not worth a second kernel. */
    PRECISION_EXACT,
};

enum precision_cause {
    PRECISION_INTEGERS,
    PRECISION_HUGE,
    PRECISION_TINY,
    PRECISION_GUARD,
    PRECISION_DIGITS,
    PRECISION_STEPS,
    PRECISION_NOT_FINITE,
    PRECISION_UNDERFLOW,
};

/* A form of the op that is right in fp16. */
enum precision_rewrite {
    PRECISION_AS_IT_IS,
    PRECISION_FACTOR_GUARD,   /* x / (y + 1e-12) */
    PRECISION_SPLIT_SCALE,    /* x / 1e5 */
    PRECISION_SELECT_MASK,    /* scores + m * -1e9 */
    PRECISION_MOVE_THRESHOLD, /* abs(x) < 1e-8 */
    PRECISION_COMPARE_DIGITS, /* range(size=4096) > its transpose */
};

/* How much of a value is an integer that fp16 may not hold. */
enum precision_index {
    PRECISION_NO_INDEX,
    PRECISION_OFFSET_INDEX, /* Such a number, added to float data. */
    PRECISION_PURE_INDEX,   /* Worked out from such numbers and constants alone. */
};

/* What the readers of a value can do without. */
enum precision_slack {
    PRECISION_LOW_MAY_SATURATE = 1 << 0,  /* -inf serves for a very negative number. */
    PRECISION_HIGH_MAY_SATURATE = 1 << 1, /* inf serves for a very large one. */
    PRECISION_TINY_MAY_VANISH = 1 << 2,
    PRECISION_IS_ADDED = 1 << 3, /* It is added to something, as a mask is. */
    PRECISION_ENDS_IN_SOFTMAX = 1 << 4,
};

struct precision_fact {
    /* The finite values' bounds. They are true bounds where neither flag below is set. Otherwise
     * they show the scale, taking float data as 1 in size and an integer as 0 or 1. */
    double low, high;
    bool from_data, from_integers;
    bool fixed;     /* It depends on weights and constants alone. */
    bool whole;     /* Every element is a whole number. */
    bool fits;      /* fp16 holds every element exactly. */
    bool counted;   /* It has been through a reduction. */
    bool long_sum;  /* One of very many terms, which may be far larger than its bounds say. */
    bool is_mask;   /* A huge constant times what is taken to be 0 or 1. */
    bool near_one;  /* It has a bound so near 1 or -1 that fp16 loses the gap. */
    bool decays;    /* It falls exponentially with data, as a probability does. */
    bool feeds_log; /* It decays, and a log reads its smallest values. */
    /* Of a softmax and what stays as small: an element's size if the softmax is even. It may be
     * peaked instead, so the bounds stay as they are. 0 for any other value. */
    double share;
    enum precision_index index;
    bool weighs_index; /* A product of an index and data, such as a position times a frequency. */

    /* For a guard against zero, such as x + 1e-8, and what is worked out from it: the value where
     * x is 0. It is `lost` if fp16 cannot hold that, and is then a product of `factor_count` values
     * that fp16 can hold, or of none that we can find. */
    double guard;
    bool lost;
    bool has_two_guards; /* A product of lost guards, which is larger where only one x is 0. */
    bool guards_cancel;  /* One that is in range where both are 0; `guard` is for one alone. */
    int factor_count;
    int guard_depth; /* How many ops lie between the guard and this one. */

    unsigned slack;
    enum precision_need need;
    enum precision_cause cause;
    double culprit; /* The number behind the cause. */
    enum precision_rewrite rewrite;
};

struct precision {
    struct precision_fact *facts; /* By op id. NULL for a graph with nothing but f16 and bool. */
    uint32_t count;
};

/* False when memory runs out. */
bool precision_analyze(struct precision *out, const struct ir_graph *graph);
void precision_fini(struct precision *precision);

/* An op that was built after the analysis needs nothing. */
const struct precision_fact *precision_of(const struct precision *precision,
                                          const struct ir_op *op);

/* Whether an op is a matmul whose sums have one term, and so no more work than a `mul`. */
bool precision_is_outer_product(const struct ir_op *op);

/* The softmax or sigmoid that a log reads, if `decompose` writes the two as one. Otherwise NULL. */
struct ir_op *precision_fused_with_log(const struct ir_op *op);

/* Why an op has a need, as a clause: "it works on integers that ...". */
struct ir_spelling precision_explain(const struct precision_fact *fact);

/* Whether an f16 op tells apart integers that its source has already rounded. */
bool precision_blurs_integers(const struct precision *precision, const struct ir_op *op);

/* Builds the op's `rewrite` at the cursor, in the op's own type. It reads what lies behind a guard,
 * so nothing there may have been erased. `out_how` is for a remark. */
struct ir_op *precision_rewrite(const struct precision *precision, struct ir_builder *b,
                                struct ir_op *op, const char **out_how);

#endif
