/* Trains one model: holds its tensors, works out gradients on a device, and applies AdamW.
 *
 *     trainer_create, then fill the tensors and the state if there is a checkpoint
 *     trainer_start
 *     for each step: trainer_accumulate for each batch, then trainer_step
 *
 * The same tensors, state and batches give the same bits, whatever the number of threads. */
#ifndef TOOLS_LM_TRAINING_TRAINER_H
#define TOOLS_LM_TRAINING_TRAINER_H

#include "runtime/anert.h"
#include "tools/lm/compression/compression.h"

struct trainer;

/* How each step's weights reach the device. */
enum trainer_weights_mode { TRAINER_INPUTS, TRAINER_RELOAD, TRAINER_RECOMPILE };

/* Trains some of the graph's inputs in place of the model's weights, which are then compiled in
 * and get no gradients. The inputs are f16, and their tensors start as zeros. */
struct trainer_adapter {
    const char *pattern;           /* A shell pattern for their names. */
    const struct lm_param *params; /* What makes the family's source declare them. */
    size_t param_count;
};

struct trainer_options {
    int64_t sequence_length;
    /* Optional. For each count from 0 to sequence_length, whether some sequence has its last
     * counted target there, or some prediction has so many tokens. Then no padding is paid for. */
    const bool *used_lengths;
    bool scratch; /* Starts from random weights, and reads none of the model's. */
    uint64_t seed;
    enum trainer_weights_mode weights_mode;
    int threads; /* 0 is one for each core. */
    double beta1, beta2, epsilon;
    double weight_decay;                   /* Of matrices; gains and biases have none. */
    double clip_norm;                      /* 0 for no clipping. */
    double loss_scale;                     /* The first. */
    const struct trainer_adapter *adapter; /* Optional. */
    struct lm_compression *compression;    /* Optional: of the weights under an adapter. */
    void (*progress)(void *user, const char *stage, double fraction); /* Of its calibration. */
    void *user;
};

/* All but the sequence length, which has no default. */
struct trainer_options trainer_default_options(void);

/* Keeps `model`, the adapter, the compression and the lengths. Compiles nothing, and needs no
 * device. NULL on failure. */
struct trainer *trainer_create(const struct lm_model *model, const struct trainer_options *options,
                               struct ir_error *err);
void trainer_destroy(struct trainer *trainer); /* Before its device closes. Takes NULL. */

/* What a checkpoint holds. Write to it before trainer_start only; read it between steps. */

struct trainer_tensor {
    const char *name;    /* As transformers has it. A tied head is not listed. */
    struct ir_type type; /* f32, in the shape that transformers stores. */
    float *values, *first_moment, *second_moment;
};

struct trainer_state {
    int64_t updates;     /* Steps that were applied. */
    int64_t skipped;     /* Steps that overflowed. */
    int64_t clean_steps; /* Since the loss scale last changed. */
    double loss_scale;
    double stream_scale; /* Of the residual stream; 0 until trainer_start has measured it. */
};

size_t trainer_tensor_count(const struct trainer *trainer);
int64_t trainer_parameter_count(const struct trainer *trainer); /* Over all the tensors. */
const struct trainer_tensor *trainer_tensor(const struct trainer *trainer, size_t index);
struct trainer_state *trainer_state(struct trainer *trainer);

/* Training */

/* Compiles the graph and loads it on the device, which it keeps. */
bool trainer_start(struct trainer *trainer, struct anert_device *device, struct ir_error *err);

/* Each sequence is sequence_length + 1 ids: token t + 1 is the target of position t. */
struct trainer_batch {
    int64_t sequences;
    const int32_t *tokens;
    const bool *counted; /* For each target, whether the loss counts it. NULL counts them all. */
};

/* Adds a batch's gradients to the step's. */
bool trainer_accumulate(struct trainer *trainer, const struct trainer_batch *batch,
                        struct ir_error *err);

/* Where a step's time went. The engine's and the CPU's shares can overlap, so all the parts may
 * add up to more than the whole. */
struct trainer_seconds {
    double total;
    double kernels;   /* Forward and input gradients, on the device. */
    double host;      /* The loss and the weights' gradients. */
    double waiting;   /* The part of `host` during which the device had nothing to do. */
    double optimizer; /* The norm and AdamW; with TRAINER_INPUTS, also the weights' fp16 copy. */
    double swap;      /* Giving compiled programs the new weights. */
};

struct trainer_report {
    double loss;          /* The mean over the counted targets. Not finite if it overflowed. */
    double gradient_norm; /* Before clipping. Not finite if the step was skipped. */
    double loss_scale;    /* That this step used. */
    bool skipped;         /* It overflowed, and left the tensors as they were. */
    int64_t targets;
    uint64_t dispatches, compiles;
    struct trainer_seconds seconds;
};

/* Applies the mean gradient over every target counted since the last step. It is an error if there
 * is none, if steps overflow even at the smallest loss scale, or if a tensor outgrows fp16. */
bool trainer_step(struct trainer *trainer, double learning_rate, struct trainer_report *out,
                  struct ir_error *err);

struct trainer_loss {
    double sum;
    int64_t targets;
};

/* Adds a batch's losses to `total`, by the forward pass alone. Changes no later result. */
bool trainer_evaluate(struct trainer *trainer, const struct trainer_batch *batch,
                      struct trainer_loss *total, struct ir_error *err);

/* For samples: the logits of the token that follows 1 to sequence_length others. */
bool trainer_predict(struct trainer *trainer, const int32_t *tokens, int64_t count,
                     float *out_logits, struct ir_error *err);

/* Whether this process lacks the compiles for the weights of the last step. Ask after each step:
 * if so, nothing more can run, so save and go on in a new process. */
bool trainer_needs_restart(const struct trainer *trainer);

#endif
