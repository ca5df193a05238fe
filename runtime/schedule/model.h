/* A model at one size: its artifact, its launches, and the list of actions that makes up a run. */
#ifndef RUNTIME_SCHEDULE_MODEL_H
#define RUNTIME_SCHEDULE_MODEL_H

#include "runtime/programs/cache.h"

enum rt_action_kind {
    RT_ACTION_RUN,
    RT_ACTION_COPY, /* All of `from` to all of `to`. */
    RT_ACTION_JOIN, /* All of `from` to a slice of `to`. */
    RT_ACTION_PART, /* A slice of `from` to all of `to`. */
    RT_ACTION_FILL, /* An entry of the store to `to`, if that is stale. */
};

struct rt_action {
    enum rt_action_kind kind;
    struct rt_launch *launch;
    struct rt_slot *to, *from;
    struct anert_slice slice;
    struct rt_stamp stamp;
    size_t entry;
    bool stale;
};

/* An input or output of the model. No two have the same slot. */
struct rt_model_io {
    struct anert_tensor tensor;
    struct rt_slot *slot;
    /* A buffer of the caller's that the slot cannot take, and is copied to or from. */
    struct anert_buffer *outside;
    struct rt_stamp stamp;
    /* Of an input: the output that it takes its next value from. */
    struct rt_model_io *carried;
    /* Of such an output, while it shares its buffer with that input: the one for the next run. */
    struct anert_buffer *spare;
    struct rt_stream stream; /* Has a sink only for a streamed output. */
};

struct rt_side {
    struct rt_model_io *ios;
    size_t count;
    struct ir_map by_name;
};

/* It must not move. Until it is built it has only its signature. */
struct rt_model {
    struct anert_device *device;
    struct rt_artifact *artifact;
    struct rt_launch *launches; /* One for each of the manifest's programs. */
    size_t launch_count;
    struct rt_side inputs, outputs;
    struct rt_slot *slots;
    IR_VEC(struct rt_action) actions;
    struct rt_context context;
    struct ir_arena arena;
};

/* The model needs finalizing whatever the result. */
bool rt_model_init(struct rt_model *model, struct anert_device *device,
                   struct rt_artifact *artifact, struct ir_error *err);
void rt_model_fini(struct rt_model *model);

/* Loads the programs, with the kernels on `engine`, and plans a run. Unbuilding undoes that, and
 * follows a failure too. */
enum anert_status rt_model_build(struct rt_model *model, struct rt_processor *engine,
                                 struct ir_error *err);
void rt_model_unbuild(struct rt_model *model);

struct anert_model_info rt_model_info(const struct rt_model *model);

/* Keeps the model's programs from being evicted until the device's clock advances. */
void rt_model_claim_programs(struct rt_model *model);

/* NULL, with a suggestion in `err`, when there is none of that name. */
struct rt_model_io *rt_model_find(const struct rt_model *model, enum anert_side side,
                                  const char *name, struct ir_error *err);

/* Whether an action reads a slot, and whether it writes one. */
bool rt_action_reads(const struct rt_action *action, const struct rt_slot *slot);
bool rt_action_writes(const struct rt_action *action, const struct rt_slot *slot);

/* Loads each program that is not loaded. */
enum anert_status rt_model_load_programs(struct rt_model *model, struct ir_error *err);

/* Gives each input, output and port a slot with a buffer, and lists the actions. */
enum anert_status rt_model_plan(struct rt_model *model, struct ir_error *err);

/* Moves a carried output off the buffer that it shares with its input, if it does. */
void rt_model_io_take_spare(struct rt_model_io *output);

static inline const struct rt_side *rt_model_side(const struct rt_model *model,
                                                  enum anert_side side)
{
    return side == ANERT_INPUT ? &model->inputs : &model->outputs;
}

/* Each of these does the work of the anert_model_ function of its name. */
enum anert_status rt_model_run(struct rt_model *model, struct ir_error *err);
enum anert_status rt_model_run_until(struct rt_model *model, const char *output,
                                     struct ir_error *err);
enum anert_status rt_model_reset(struct rt_model *model, struct ir_error *err);
enum anert_status rt_model_flops(const struct rt_model *model, double *out_flops,
                                 struct ir_error *err);
enum anert_status rt_model_buffer(struct rt_model *model, enum anert_side side, const char *name,
                                  struct anert_buffer **out_buffer, struct ir_error *err);
enum anert_status rt_model_bind(struct rt_model *model, enum anert_side side, const char *name,
                                struct anert_buffer *buffer, struct ir_error *err);
enum anert_status rt_model_carry(struct rt_model *model, const char *output, const char *input,
                                 struct ir_error *err);
enum anert_status rt_model_stream(struct rt_model *model, const char *name, anert_sink *sink,
                                  void *user, struct ir_error *err);

/* Writes an input, or reads an output. */
enum anert_status rt_model_exchange(struct rt_model *model, enum anert_side side, const char *name,
                                    enum anert_dtype dtype, const void *data, size_t size_bytes,
                                    struct ir_error *err);

/* Gives a model the inputs that another size of it has, where their types agree. */
enum anert_status rt_model_inherit(struct rt_model *model, const struct rt_model *old,
                                   struct ir_error *err);

/* The buffer that the caller sees. */
static inline struct anert_buffer *rt_model_io_buffer(const struct rt_model_io *io)
{
    return io->outside ? io->outside : io->slot->buffer;
}

#endif
