/* Works out static values from named weights, a band at a time, so that memory stays small however
 * large the tensors are. The arithmetic is fp32, and a value is rounded to its type at the end. */
#ifndef IR_WEIGHTS_DERIVE_H
#define IR_WEIGHTS_DERIVE_H

#include "ir/format/safetensors.h"
#include "ir/graph.h"

/* A weight's values, whole: the checkpoint's if it has them, else those of its `init`, which
 * depend on its name alone. The checkpoint may be NULL. The caller releases `out`. */
bool ir_weight_load(const struct ir_op *weight, const struct ir_checkpoint *checkpoint,
                    struct ir_tensor *out, struct ir_error *err);

/* Borrows its arguments. Weights come as for ir_weight_load. NULL when memory runs out. */
struct ir_deriver *ir_deriver_create(const struct ir_graph *graph,
                                     const struct ir_checkpoint *checkpoint);
void ir_deriver_destroy(struct ir_deriver *deriver);

/* Selects a static value of the graph for the calls below. */
bool ir_deriver_select(struct ir_deriver *deriver, const struct ir_op *value, struct ir_error *err);

/* The named weights that it depends on, one for each index, and then NULL. */
const struct ir_op *ir_deriver_weight(const struct ir_deriver *deriver, size_t index);

/* Counts the work of running it, ahead of time. Fails when all that was counted is past the limit,
 * which grows with the weights that the checkpoint gives. */
bool ir_deriver_charge(struct ir_deriver *deriver, struct ir_error *err);

struct ir_byte_sink {
    bool (*write)(void *user, const void *bytes, size_t size_bytes, struct ir_error *err);
    void *user;
};

/* Sends its elements to the sink, in the storage of some type, or packed as integers of up to 8
 * bits. If it depends on a weight, then NaN, +inf and a number too large for the storage are errors
 * that name the weight; -inf passes, for the sake of masks. */
bool ir_deriver_run(struct ir_deriver *deriver, enum ir_storage storage, struct ir_byte_sink sink,
                    struct ir_error *err);

/* Makes the next run add to `loss`. */
struct ir_loss;
void ir_deriver_measure(struct ir_deriver *deriver, struct ir_loss *loss);

/* The same as ir_deriver_run, into memory. */
bool ir_deriver_fill(struct ir_deriver *deriver, enum ir_storage storage, void *out,
                     struct ir_error *err);

/* Whether a weight holds the second moments by which another is compressed. */
bool ir_weight_is_moments(const struct ir_op *weight);

#endif
