/* What the files of the precision analysis share. */
#ifndef PASSES_PRECISION_FACTS_H
#define PASSES_PRECISION_FACTS_H

#include "passes/precision/precision.h"

#include <math.h>

#define PRECISION_WHOLE_LIMIT 2048.0  /* fp16 holds every whole number up to here. */
#define PRECISION_NORMAL 0x1p-14      /* Below this it holds ever fewer digits. */
#define PRECISION_TINY_LIMIT 0x1p-20  /* Below this it may be 3% off. */
#define PRECISION_FAINT_LIMIT 0x1p-17 /* So may much of the data of this scale. */
#define PRECISION_COARSE_LIMIT 256.0  /* From here on its steps are a quarter or more. */
#define PRECISION_HUGE_LIMIT 65520.0  /* This rounds to infinity. */

static inline struct precision_fact *precision_operand(const struct precision *precision,
                                                       const struct ir_op *op, int index)
{
    return &precision->facts[ir_operand(op, index)->id];
}

static inline double precision_size(const struct precision_fact *fact)
{
    return fmax(fabs(fact->low), fabs(fact->high));
}

/* The size that a value may have throughout, however large its bounds. */
static inline double precision_low_size(const struct precision_fact *fact)
{
    return fact->share ? fmin(fact->share, precision_size(fact)) : precision_size(fact);
}

static inline bool precision_is_known(const struct precision_fact *fact)
{
    return !fact->from_data && !fact->from_integers;
}

/* Whether every element is `fact->low`. */
static inline bool precision_is_number(const struct precision_fact *fact)
{
    return fact->fixed && precision_is_known(fact) && fact->low == fact->high && fact->low != 0;
}

static inline bool precision_is_tiny(double number)
{
    return number != 0 && fabs(number) < PRECISION_TINY_LIMIT;
}

/* A long sum does not count as `of_data`. */
static inline bool precision_is_faint(double size, bool of_data)
{
    return size != 0 && size < (of_data ? PRECISION_FAINT_LIMIT : PRECISION_TINY_LIMIT);
}

static inline bool precision_is_huge(double number)
{
    return fabs(number) >= PRECISION_HUGE_LIMIT;
}

/* Whether fp16 holds a number, if with few digits. */
static inline bool precision_shows(double number)
{
    return number != 0 && !precision_is_tiny(number) && !precision_is_huge(number);
}

/* Whether a root or a scale may bring one of an operand's two guards into fp16's range. */
static inline bool precision_lifts_a_guard(const struct precision_fact *fact,
                                           const struct precision_fact *operand)
{
    return operand->has_two_guards && fabs(fact->guard) > fabs(operand->guard);
}

/* Whether fp16 changes the gap from a number to 1 or -1 by more than 3%. */
bool precision_loses_gap(double number);

bool precision_compares(enum ir_opcode opcode);

/* Whether each element of the result is one of the operands', or a mean of some. */
bool precision_carries(const struct ir_op *op);

/* The smallest magnitude in a constant, leaving out 0; for any other value, its size. */
double precision_least(const struct precision *precision, const struct ir_op *value);

/* The steps of the analysis, in order. Each fills in its part of an op's fact: the first two from
 * the operands' facts, and the last, which goes backwards, from the readers'. */
void precision_find_bounds(struct precision *precision, const struct ir_op *op);
void precision_find_guard(struct precision *precision, const struct ir_op *op);
void precision_find_need(struct precision *precision, const struct ir_op *op);

/* For a guard itself: the operand that it guards, and its epsilon. NULL for any other op. */
struct ir_op *precision_guarded(const struct precision *precision, const struct ir_op *op,
                                double *out_epsilon);

#endif
