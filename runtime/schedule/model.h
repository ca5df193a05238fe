/* A loaded model: its artifact, its launches, and the list of actions that makes up a run. */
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

struct anert_model {
    struct anert_device *device;
    struct rt_artifact artifact;
    struct rt_launch *launches; /* One for each of the manifest's programs. */
    size_t launch_count;
    struct rt_side inputs, outputs;
    struct rt_slot *slots;
    IR_VEC(struct rt_action) actions;
    struct rt_context context;
    struct ir_arena arena;
};

/* Advances the device's clock, and keeps the model's programs from being evicted at that time. */
void rt_model_begin(struct anert_model *model);

/* NULL, with a suggestion in `err`, when there is none of that name. */
struct rt_model_io *rt_model_find(const struct anert_model *model, enum anert_side side,
                                  const char *name, struct ir_error *err);

/* Whether an action reads a slot, and whether it writes one. */
bool rt_action_reads(const struct rt_action *action, const struct rt_slot *slot);
bool rt_action_writes(const struct rt_action *action, const struct rt_slot *slot);

/* Loads each program that is not loaded. */
enum anert_status rt_model_load_programs(struct anert_model *model, struct ir_error *err);

/* Gives each input, output and port a slot with a buffer, and lists the actions. */
enum anert_status rt_model_plan(struct anert_model *model, struct ir_error *err);

/* Moves a carried output off the buffer that it shares with its input, if it does. */
void rt_model_io_take_spare(struct rt_model_io *output);

/* The buffer that the caller sees. */
static inline struct anert_buffer *rt_model_io_buffer(const struct rt_model_io *io)
{
    return io->outside ? io->outside : io->slot->buffer;
}

#endif
