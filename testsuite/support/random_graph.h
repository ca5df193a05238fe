/* Seeded random graphs, for the property test. */
#ifndef TESTSUITE_SUPPORT_RANDOM_GRAPH_H
#define TESTSUITE_SUPPORT_RANDOM_GRAPH_H

#include "compiler/analysis/numerics.h"
#include "ir/build.h"
#include "ir/eval/random.h"

/* A valid graph whose values all stay well inside fp16's range, given the inputs and weights that
 * struct numerics draws from the same seed. The caller destroys it. */
struct ir_graph *random_graph(uint64_t seed);

/* The rest is between the generator and its recipes. */
struct generator {
    struct ir_random random;
    struct ir_builder b;
    struct ir_diags diags;
    struct numerics numerics;
    IR_VEC(struct ir_op *) pool;     /* What later ops may read. */
    IR_VEC(struct ir_tensor) values; /* By op id. */
    int name_count;
};

/* Builds ops on a float, and returns the last. They may be invalid, and are then dropped. */
typedef struct ir_op *generator_recipe(struct generator *g, struct ir_op *x);

extern generator_recipe *const generator_recipes[];
extern const int generator_recipe_count;

static inline int generator_below(struct generator *g, int64_t limit)
{
    return (int)ir_random_below(&g->random, limit);
}

static inline bool generator_one_in(struct generator *g, int chances)
{
    return generator_below(g, chances) == 0;
}

int64_t generator_size(struct generator *g);
struct ir_op *generator_weight(struct generator *g, struct ir_type type);

/* A value of that type that the current region may read: an earlier one, or a new source. */
struct ir_op *generator_operand(struct generator *g, struct ir_type type);

#endif
