/* A launch is one program of one model: a MIL function, the loaded program that runs it, and the
 * buffers that this has been bound to. */
#ifndef RUNTIME_PROGRAMS_LAUNCH_H
#define RUNTIME_PROGRAMS_LAUNCH_H

#include "runtime/load/artifact.h"
#include "runtime/load/constants.h"
#include "runtime/memory/slot.h"

/* What the launches of one model share. */
struct rt_context {
    struct anert_device *device;
    struct rt_processor *engine; /* What runs the kernels. */
    const struct rt_artifact *artifact;
    struct ir_arena *arena; /* Lasts as long as they do. */
    bool warned;            /* During this run. */
    anert_observer *observer;
    void *observer_user;
    struct anert_call *calls; /* The manifest's, once there is something to say of a statement. */
};

/* An output that goes to a sink as soon as its program ends. */
struct rt_stream {
    struct rt_stream *next; /* Of the same launch. */
    const struct rt_slot *slot;
    anert_sink *sink;
    void *user;
};

/* Which weights a launch runs with. */
struct rt_revision {
    const struct ir_blob_image *image; /* In the model's store; NULL if it reads none. */
    struct ir_digest key;
};

struct rt_binding {
    struct rt_call call;           /* Its program is NULL while the binding is unused. */
    struct anert_buffer **buffers; /* Held. */
    struct rt_buffer **storage;    /* What `call.buffers` points at. */
};

struct rt_launch {
    struct rt_context *context;
    const struct ir_manifest_program *described;
    struct rt_processor *processor;
    struct rt_source source; /* But for its blob. */
    struct rt_constants constants;
    size_t blob; /* An index into the manifest's, if there are constants. */
    struct ir_digest code;
    struct rt_revision revision;

    struct rt_loaded *loaded; /* NULL after an eviction. */
    struct rt_launch *next_user, **user_link;
    struct rt_placement placement;
    struct rt_layout *layouts; /* What the plan was made for; NULL before the first load. */
    struct rt_slot **slots;    /* For each port. */
    /* The latest comes first. State that goes back and forth between two buffers needs both. */
    struct rt_binding bindings[2];

    double seconds; /* That the last run computed for. */
    struct rt_stream *streams;
    struct rt_remark *remarks; /* For each statement, once there is something to say of one. */
};

static inline size_t rt_launch_port_count(const struct rt_launch *launch)
{
    return launch->source.input_count + launch->source.output_count;
}

/* Checks the function against the manifest, and loads nothing. */
enum anert_status rt_launch_init(struct rt_launch *launch, struct rt_context *context,
                                 const struct ir_manifest_program *described,
                                 struct mil_function *function, struct ir_error *err);

/* The revision that a store gives the launch. */
bool rt_launch_revision(const struct rt_launch *launch, const struct ir_store *store,
                        struct rt_revision *out, struct ir_error *err);

struct rt_source rt_launch_source(const struct rt_launch *launch,
                                  const struct rt_revision *revision);

/* Runs the loaded program on the buffers that its slots have now. */
enum anert_status rt_launch_run(struct rt_launch *launch, struct ir_error *err);

/* The same in three steps. The second touches nothing but the program and its buffers' contents,
 * so it may run on another thread. The third follows whenever the first succeeded, and passes on
 * the status of the second. */
enum anert_status rt_launch_begin(struct rt_launch *launch, struct ir_error *err);
enum anert_status rt_launch_compute(struct rt_launch *launch, struct ir_error *err);
enum anert_status rt_launch_end(struct rt_launch *launch, enum anert_status status,
                                struct ir_error *err);

void rt_launch_unbind(struct rt_launch *launch);

/* Passes a back end's warnings and values on, with their names and places. */
struct rt_listener rt_launch_listener(struct rt_launch *launch);

#endif
