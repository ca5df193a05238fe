/* Seeded random graphs, for the property test. */
#ifndef TESTSUITE_SUPPORT_RANDOM_GRAPH_H
#define TESTSUITE_SUPPORT_RANDOM_GRAPH_H

#include "compiler/analysis/numerics.h"
#include "ir/build.h"
#include "ir/eval/random.h"

/* Appends the GIR of a valid graph, for the inputs and weights that struct numerics draws from the
 * same seed and those that the text's comments give. Its float data stays well inside fp16's range.
 * Sets `seen` for each opcode that it has. */
void random_graph(uint64_t seed, struct ir_text *out, bool *seen);

/* The rest is between the generator and its recipes. */
struct generator {
    struct ir_random random;
    struct ir_builder b;
    struct ir_diags diags;
    struct numerics numerics;
    IR_VEC(struct ir_op *) pool;     /* What later ops may read. */
    IR_VEC(struct ir_tensor) values; /* By op id. */
    IR_VEC(struct ir_op *) extremes; /* Values beyond fp16, which are only returned. */
    struct ir_text comments;
    int name_count;
    bool wild; /* The recipe at work means to leave fp16's range. */
};

/* Builds ops on a float, and returns the last. They may be invalid, and are then dropped. */
typedef struct ir_op *generator_recipe(struct generator *g, struct ir_op *x);

extern generator_recipe *const generator_recipes[], *const generator_edge_recipes[],
                                                        *const generator_network_recipes[];
extern const int generator_recipe_count, generator_edge_recipe_count,
    generator_network_recipe_count;

static inline int generator_below(struct generator *g, int64_t limit)
{
    return (int)ir_random_below(&g->random, limit);
}

static inline bool generator_one_in(struct generator *g, int chances)
{
    return generator_below(g, chances) == 0;
}

static inline int generator_axis(struct generator *g, const struct ir_op *x)
{
    return x->type->rank ? generator_below(g, x->type->rank) : 0;
}

struct ir_op *generator_input(struct generator *g, struct ir_type type);
struct ir_op *generator_ids(struct generator *g, struct ir_type type); /* An input near 50,000. */
int64_t generator_size(struct generator *g);
struct ir_op *generator_weight(struct generator *g, struct ir_type type);

/* A value of that type that the current region may read: an earlier one, or a new source. */
struct ir_op *generator_operand(struct generator *g, struct ir_type type);

/* The same for ids, which are not worked out, since rounding could take them out of range. */
struct ir_op *generator_indices(struct generator *g, struct ir_type type);

/* The same, of any shape that broadcasts to the type. */
struct ir_op *generator_partner(struct generator *g, struct ir_type type);

#endif
