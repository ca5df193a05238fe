/* The second moments of what a weight multiplies: for each pair of its columns, the sum over
 * samples of the product of their inputs. Columns are cut into blocks, and pairs across blocks are
 * left out, so that time and memory grow with the weight. A block is its lower triangle, row after
 * row. */
#ifndef IR_EVAL_MOMENTS_H
#define IR_EVAL_MOMENTS_H

#include "ir/support/integers.h"
#include "ir/support/pool.h"
#include "ir/type.h"

#define IR_MAX_MOMENT_BLOCK 2048

/* The last block may end with columns that the weight lacks. Their moments are 0. */
static inline int64_t ir_moment_block(int64_t columns)
{
    return ir_div_up(columns, ir_div_up(columns, IR_MAX_MOMENT_BLOCK));
}

/* Where a row of a triangle starts. */
static inline int64_t ir_triangle(int64_t row)
{
    return row * (row + 1) / 2;
}

static inline struct ir_type ir_moments_type(int64_t columns)
{
    int64_t block = ir_moment_block(columns);
    return (struct ir_type){IR_F32, 2, {ir_div_up(columns, block), ir_triangle(block)}};
}

/* Of the op error_feedback. */
static inline struct ir_type ir_feedback_type(int64_t columns)
{
    int64_t block = ir_moment_block(columns);
    return (struct ir_type){IR_F32, 3, {ir_div_up(columns, block), block, block}};
}

/* Adds the samples x[columns][count]. The pool may be NULL. */
void ir_moments_add(float *moments, const float *x, int64_t columns, int64_t count,
                    struct ir_pool *pool);

/* The sum of the squares of the products that up to 16 rows of a weight have with those samples. */
double ir_moments_weigh(const float *moments, const float *rows, int64_t row_count,
                        int64_t columns);

#endif
