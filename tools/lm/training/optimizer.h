/* The fp32 side of training: master tensors, their gradients, and AdamW.
 *
 * Tensors are cut into chunks of a fixed size, which threads share out. Sums are taken within a
 * chunk and then over the chunks in order, so no result depends on the number of threads. */
#ifndef TOOLS_LM_TRAINING_OPTIMIZER_H
#define TOOLS_LM_TRAINING_OPTIMIZER_H

#include "ir/support/pool.h"
#include "tools/lm/training/trainer.h"

struct parameter {
    struct trainer_tensor tensor;
    int64_t count;
    bool decays;
    float *gradient;   /* The step's sum, still multiplied by the loss scale. */
    bool has_gradient; /* If not, `gradient` holds an earlier step's. */
    double *squares;   /* Of the gradient, for each chunk. */
    bool measured;     /* `squares` is up to date. */
    struct ir_pool *pool;
};

/* Everything starts as zeros. Keeps `name` and `pool`. False when memory runs out. */
bool parameter_init(struct parameter *parameter, const char *name, const struct ir_type *type,
                    struct ir_pool *pool);
void parameter_fini(struct parameter *parameter);

/* Seeded by the name too, so that the values depend on no other tensor. */
void parameter_randomize(struct parameter *parameter, uint64_t seed, double deviation);

/* NULL adds nothing, and only measures. */
void parameter_add_gradient(struct parameter *parameter, const float *gradient);

/* For a caller that adds to the gradient itself. */
float *parameter_open_gradient(struct parameter *parameter);

double parameter_gradient_squares(struct parameter *parameter);

struct adamw_step {
    const struct trainer_options *options;
    int64_t number; /* From 1. */
    double learning_rate;
    double gradient_factor; /* Averages, unscales and clips. */
};

/* Also writes the new values to `port`, unless that is NULL, while they are in the cache. False if
 * one of them is beyond fp16's range. */
bool parameter_update(struct parameter *parameter, const struct adamw_step *step,
                      const struct anert_view *port);

#endif
