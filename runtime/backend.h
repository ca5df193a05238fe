/* What a back end provides: devices, buffers and programs, behind one struct of functions.
 *
 * A back end embeds rt_device, rt_buffer and rt_program as the first member of its own structs.
 * The runtime checks arguments, makes one call at a time on a device, and destroys bindings before
 * their programs and buffers, and those before their device. It also shares programs between
 * models and evicts them, so a back end keeps no cache of loaded programs. */
#ifndef RUNTIME_BACKEND_H
#define RUNTIME_BACKEND_H

#include "ir/type.h"
#include "runtime/status.h"

struct ir_target;
struct mil_function;
struct mil_program;

/* What `ane` allows itself, and so `sim` too. The engine is reported to give out a little later. */
#define RT_MAX_COMPILES 100 /* compile-budget */
#define RT_MAX_LOADED 100   /* load-budget */

struct rt_device {
    const char *route;       /* Static, and NULL where there is only one. */
    const char *description; /* What does the arithmetic, for users to read. */
    bool has_engine;
    enum anert_cblas cblas; /* Of `cpu`, so far. */
};

struct rt_buffer {
    void *data; /* Aligned to 64 bytes. Never moves, but may be touched only while locked. */
    size_t size_bytes;
};

/* Where a port's elements lie. A row is the last axis of the port's shape, and the rows follow
 * each other at one stride from byte 0. */
struct rt_layout {
    enum ir_dtype dtype;
    size_t row_stride_bytes;
    size_t size_bytes; /* Every buffer that is bound to the port has exactly this size. */
};

struct rt_port {
    const char *name;     /* In the MIL function. */
    struct ir_type type;  /* Likewise. */
    size_t surface_bytes; /* From the manifest; 0 where there is none, or for a host program. */
    bool prefers_f32;     /* The value outside is f32, so an f16 port may be laid out as f32. */
};

/* A whole blob file, mapped or built in memory. No bytes means that the function reads none. */
struct rt_blob {
    const void *bytes;
    size_t size_bytes;
};

/* One function to load. A program may borrow the blob's bytes, which stay as they are until it is
 * unloaded or reloaded. It copies whatever else it keeps. */
struct rt_source {
    const struct mil_program *mil;
    const struct mil_function *function;
    struct rt_blob blob; /* The one file that the function's BLOBFILE constants name. */
    const struct ir_target *target;
    bool host;    /* A host block, which only `cpu` and an exact `sim` are given. */
    bool mixed;   /* All of a Core ML model, which leaves to the CPU what the engine cannot do. */
    bool swapped; /* The weights are those of a swap, which no later process will ask for. */
    const struct rt_port *ports; /* The parameters in order, then the results in order. */
    size_t input_count, output_count;
};

/* Counts of ops, from a back end that may leave some of them to the CPU. */
struct rt_placement {
    size_t engine_ops, cpu_ops, unplaced_ops;
    char cpu_op_kinds[128]; /* The first few, as "gather, topk". */
};

struct rt_program {
    const struct rt_layout *layouts; /* One for each port, in the source's order. */
    bool compiled;                   /* False where the load found it compiled already. */
    double compile_seconds;          /* The part of the load that went on that; 0 for all. */
    struct rt_placement placement;
};

/* Functions that differ only in their names share a program, so a value is identified by the
 * index of the statement that defines it. The runtime adds its name and location. */
struct rt_listener {
    void (*warn)(void *user, size_t statement, const char *message);
    /* NULL unless someone is watching. `data` is dense. */
    void (*observe)(void *user, size_t statement, const struct ir_type *type, const float *data);
    void *user;
};

/* A program with a buffer for each port, in the source's order. Inputs may share a buffer; an
 * output shares with no other port. Padding holds anything, and outputs may leave anything in it.
 */
struct rt_call {
    struct rt_program *program;
    struct rt_buffer *const *buffers;
    void *binding; /* The back end's own; see `bind`. */
};

struct rt_backend {
    const char *name;
    /* Its programs never borrow the blob, so one whose own weights are unchanged can stay loaded
     * when the file is replaced. */
    bool copies_weights;

    /* ANERT_UNAVAILABLE when this machine lacks the device, with the reason in `err`. A device
     * that opens has passed whatever known-answer test it needs. */
    enum anert_status (*open)(const struct anert_device_options *options,
                              struct rt_device **out_device, struct ir_error *err);
    void (*close)(struct rt_device *device);
    /* Optional: how many more compiles this process may make. */
    int (*compiles_left)(const struct rt_device *device);

    /* Zeroed. Optional, with buffer_destroy: the default is plain memory. */
    enum anert_status (*buffer_create)(struct rt_device *device, size_t size_bytes,
                                       struct rt_buffer **out_buffer, struct ir_error *err);
    void (*buffer_destroy)(struct rt_device *device, struct rt_buffer *buffer);
    /* Optional, as a pair. Locks do not nest, and a failed unlock still ends the lock. */
    enum anert_status (*lock)(struct rt_device *device, struct rt_buffer *buffer,
                              enum anert_access access, struct ir_error *err);
    enum anert_status (*unlock)(struct rt_device *device, struct rt_buffer *buffer,
                                enum anert_access access, struct ir_error *err);

    /* ANERT_REFUSED names the op or the rule. After ANERT_PROGRAM_BUDGET the runtime unloads
     * another program and asks again, so find that out before spending a compile where possible. */
    enum anert_status (*load)(struct rt_device *device, const struct rt_source *source,
                              struct rt_program **out_program, struct ir_error *err);
    void (*unload)(struct rt_device *device, struct rt_program *program);
    /* Optional, with `reload`: whether the device computes with the weights that a reload gives it.
     * Some are reported to take the call and keep the old ones, so this may have to try it. */
    enum anert_status (*can_reload)(struct rt_device *device, bool *out_works,
                                    struct ir_error *err);
    /* Gives a program that has no bindings new weights without compiling. `source` is as at the
     * load, but for the blob's payloads. After a failure the program is good only for unloading. */
    enum anert_status (*reload)(struct rt_device *device, struct rt_program *program,
                                const struct rt_source *source, struct ir_error *err);

    /* Optional, as a pair: sets `call->binding` to whatever can be made ahead of many runs. A
     * program may have any number of bindings, which run in any order. */
    enum anert_status (*bind)(struct rt_device *device, struct rt_call *call, struct ir_error *err);
    void (*unbind)(struct rt_device *device, struct rt_call *call);

    /* Returns when the outputs are complete. The device's own buffers come unlocked. `cpu` is also
     * given other back ends' buffers, locked, and uses only their `data`. */
    enum anert_status (*run)(struct rt_device *device, const struct rt_call *call,
                             const struct rt_listener *listener, struct ir_error *err);
};

extern const struct rt_backend rt_backend_ane, rt_backend_cpu, rt_backend_sim;

/* Opens `ane` on one route, which must lead to an engine as if it had not been asked for by name.
 */
enum anert_status rt_ane_open_route(size_t index, const struct anert_device_options *options,
                                    struct rt_device **out_device, struct ir_error *err);

/* Elements of `dtype` in the shape of `type`, each row padded to a multiple of `align_bytes`. */
static inline struct rt_layout rt_layout_of(const struct ir_type *type, enum ir_dtype dtype,
                                            size_t align_bytes)
{
    size_t row_bytes = (size_t)ir_row_length(type) * ir_dtype_bytes(dtype);
    size_t stride = (row_bytes + align_bytes - 1) / align_bytes * align_bytes;
    size_t rows = (size_t)ir_type_span(type, 0, type->rank ? type->rank - 1 : 0);
    return (struct rt_layout){dtype, stride, rows * stride};
}

#endif
