/* The runtime: loads what anec wrote, and runs it on the Neural Engine or on the CPU.
 *
 *   device   a back end, with the threads, programs and weight files that its models share
 *   model    one compiled graph, with a buffer for each of its inputs and outputs
 *   buffer   a tensor's storage, in the form that the device reads
 *
 * A call that can fail returns a status, and on failure fills in the caller's `err`. No call keeps
 * a pointer that it was given unless its comment says so. A call that cannot fail gives zeros for a
 * NULL handle. Threads that use one device, or its models or buffers, take turns; separate devices
 * are independent while they share no buffer.
 *
 * Later releases may add functions and enumerators. No struct that a caller allocates will change
 * its size: new fields take the place of `reserved` ones, which must be zero. anert_tensor and
 * anert_value, which only the library makes, may grow at the end. */
#ifndef ANERT_H
#define ANERT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* The release that this header belongs to, and that of the library in use. */
#define ANERT_VERSION "0.2.0"
const char *anert_version(void);

/* The newest dialect that this machine's engine takes, as anec's --opset names it. */
const char *anert_opset(void);

#define ANERT_MAX_RANK 6

struct anert_device;
struct anert_model;
struct anert_buffer;

enum anert_status {
    ANERT_OK = 0,
    ANERT_INVALID = 1,        /* A bad argument, or a file that is missing or damaged. */
    ANERT_UNAVAILABLE = 2,    /* This machine lacks the back end. */
    ANERT_REFUSED = 3,        /* The back end will not take the program. */
    ANERT_COMPILE_BUDGET = 4, /* This process may compile no more: go on in a new one. */
    ANERT_PROGRAM_BUDGET = 5, /* Too many programs are loaded: use fewer at once, or try later. */
    ANERT_NO_MEMORY = 6,
    ANERT_FAILED = 7, /* The device or the system failed. */
};

struct anert_error {
    char message[2048];
};

/* In memory: binary16 bits, float, int32_t, and one byte that is 0 or 1. */
enum anert_dtype { ANERT_F16 = 0, ANERT_F32 = 1, ANERT_I32 = 2, ANERT_BOOL = 3 };

struct anert_type {
    enum anert_dtype dtype;
    int rank;
    int64_t dims[ANERT_MAX_RANK];
};

/* The shape of one of a model's inputs. */
struct anert_shape {
    const char *name;
    int rank;
    int64_t dims[ANERT_MAX_RANK];
};

/* Devices */

/* Whether large products on the CPU go to a CBLAS. With auto, the variable ANERT_CBLAS decides, or
 * else a short timing when the first such product is loaded. */
enum anert_cblas { ANERT_CBLAS_AUTO, ANERT_CBLAS_ON, ANERT_CBLAS_OFF };

/* Zeroed options are the defaults. */
struct anert_device_options {
    const char *backend; /* "auto", "ane", "sim" or "cpu". Only "auto" ever falls back. */
    const char *route;   /* Makes `ane` take "e5rt", "in-memory" or "coreml". */
    int threads;         /* For work on the CPU; 0 is one for each core. */
    int max_programs;    /* Loaded at once; 0 is as many as the back end takes. */
    bool no_reuse;       /* Ignores programs that other processes compiled. */
    bool exact;          /* Makes `sim` a reference: fp32 arithmetic, and none of the rules. */
    /* Optional, and kept as long as the device lasts. */
    void (*warn)(void *user, const char *message);
    void *user;
    enum anert_cblas cblas;
    uint64_t reserved[7];
};

/* The strings live as long as the device. Where models run in different places, the first four
 * fields tell of the one that has fallen back furthest. */
struct anert_device_info {
    const char *backend;     /* Never "auto". */
    const char *route;       /* NULL but for `ane`. */
    const char *description; /* What does the arithmetic. */
    const char *reason;      /* Why "auto" chose it, or NULL. */
    int loaded_programs;
    int compiles_left; /* In this process; -1 where there is no limit. */
    /* Totals since the device was opened. Host programs count in none of the first four. */
    uint64_t compiles, reloads, evictions, dispatches;
    uint64_t copied_bytes; /* Between buffers, during runs. */
    double compile_seconds;
    double kernel_seconds, host_seconds;
    double waiting_seconds; /* The part of `host_seconds` during which no kernel could run. */
    bool has_engine;        /* False where all kernels are sure to run on the CPU. */
    enum anert_cblas
        cblas; /* Auto until it is decided. As an option, it keeps the results' bits. */
    uint64_t reserved[7];
};

/* `options` may be NULL. A device that is closed lasts until its models and buffers have gone. */
enum anert_status anert_device_open(const struct anert_device_options *options,
                                    struct anert_device **out_device, struct anert_error *err);
void anert_device_close(struct anert_device *device);
struct anert_device_info anert_device_get_info(const struct anert_device *device);

/* Apple's frameworks write some of their errors to stdout. After this call, the whole process's
 * stdout leads to stderr while one of them is at work. For programs whose other threads do not
 * print meanwhile. */
void anert_guard_stdout(void);

/* Models */

/* Dense, row-major values for a named weight, as f16 or f32. */
struct anert_weight {
    const char *name;
    struct anert_type type;
    const void *data;
};

/* A safetensors file, tensors in memory, or both. Only the file may hold names that the model
 * lacks. */
struct anert_weights {
    const char *path;
    const struct anert_weight *tensors;
    size_t count;
};

/* Zeroed options are the defaults. */
struct anert_model_options {
    struct anert_weights weights; /* In place of those that the model was compiled with. */
    const char *target;           /* The chip that `sim` models, in place of the manifest's. */
    const char *const *allow;     /* Rules to lift, besides the manifest's. */
    size_t allow_count;
    bool check_weights; /* Reads the weight files whole, and fails if one is damaged. */
    /* These choose the first size, as anert_model_fit does, or give the flexible inputs of a
     * package their shapes. A model that has neither does not look at them. */
    const struct anert_shape *shapes;
    size_t shape_count;
    uint64_t reserved[5];
};

/* `path` names a MIL file, with the manifest and the weights beside it, or an .mlpackage or
 * .mlmodelc folder. `options` may be NULL. */
enum anert_status anert_model_load(struct anert_device *device, const char *path,
                                   const struct anert_model_options *options,
                                   struct anert_model **out_model, struct anert_error *err);

/* A model of MIL text alone, as is a file that has no manifest: its tensors are the ports of
 * `main`, and its weights are the BLOBFILE constants, by name. `name` is for messages. */
enum anert_status anert_model_load_text(struct anert_device *device, const char *name,
                                        const char *text, size_t size_bytes,
                                        const struct anert_model_options *options,
                                        struct anert_model **out_model, struct anert_error *err);

void anert_model_destroy(struct anert_model *model);

struct anert_model_info {
    bool has_manifest;
    size_t kernels, host_programs;
    const char *backend, *route, *description; /* Of its kernels, as in anert_device_info. */
    /* On the coreml route, where Core ML says that it runs the kernels' ops. */
    size_t engine_ops, cpu_ops, unplaced_ops;
    uint64_t reserved[2];
};

struct anert_model_info anert_model_get_info(const struct anert_model *model);

/* The floating-point operations that one run's kernels stand for, host programs aside. */
enum anert_status anert_model_flops(const struct anert_model *model, double *out_flops,
                                    struct anert_error *err);

enum anert_side { ANERT_INPUT = 0, ANERT_OUTPUT = 1 };

struct anert_tensor {
    const char *name;
    struct anert_type type;
    bool needs_f16_range; /* An input that the engine would receive as fp16. */
    bool is_state;        /* An input that each run sets, or the output of its name that does so. */
};

/* The graph's signature, in declared order. Results live as long as the model; NULL is "none". */
size_t anert_model_count(const struct anert_model *model, enum anert_side side);
const struct anert_tensor *anert_model_tensor(const struct anert_model *model, enum anert_side side,
                                              size_t index);

/* Copy a whole dense tensor in or out. f16 and f32 stand for each other; any other `dtype` must be
 * the tensor's. An input starts as zeros, and keeps its value from run to run. */
enum anert_status anert_model_write(struct anert_model *model, const char *input,
                                    enum anert_dtype dtype, const void *data, size_t size_bytes,
                                    struct anert_error *err);
enum anert_status anert_model_read(struct anert_model *model, const char *output,
                                   enum anert_dtype dtype, void *data, size_t size_bytes,
                                   struct anert_error *err);

/* Returns when the outputs are complete. Allocates nothing on `cpu`. */
enum anert_status anert_model_run(struct anert_model *model, struct anert_error *err);

/* Runs no further than the program that completes `output`. Later outputs keep their old values,
 * and nothing is carried. */
enum anert_status anert_model_run_until(struct anert_model *model, const char *output,
                                        struct anert_error *err);

/* Sets every state back to zeros. */
enum anert_status anert_model_reset(struct anert_model *model, struct anert_error *err);

/* Sizes */

/* A model that was compiled with --sizes has several, and any other has one. Calls on a model act
 * on the size that is selected, but for new weights and observers, which reach them all. */
size_t anert_model_size_count(const struct anert_model *model);
size_t anert_model_selected(const struct anert_model *model);

/* Such as "S=128", or "" for a model's only size. NULL after the last. */
const char *anert_model_size_name(const struct anert_model *model, size_t index);

/* Loads the size's programs if this is its first use. An input or state that has one type in the
 * old size and the new keeps its value, and an input its buffer too. Read the old size's outputs
 * first. After a failure the old size is still selected. */
enum anert_status anert_model_select(struct anert_model *model, size_t index,
                                     struct anert_error *err);

/* Selects a size in which these inputs have these shapes: the present one if it will do, and else
 * the first. */
enum anert_status anert_model_fit(struct anert_model *model, const struct anert_shape *shapes,
                                  size_t count, struct anert_error *err);

/* Buffers */

/* The buffer that a tensor uses now. It lasts until every model has let go of it and the caller has
 * released it, in either order. */
enum anert_status anert_model_buffer(struct anert_model *model, enum anert_side side,
                                     const char *name, struct anert_buffer **out_buffer,
                                     struct anert_error *err);
void anert_buffer_release(struct anert_buffer *buffer);

/* A new buffer of zeros with the type and layout of another. */
enum anert_status anert_buffer_create_like(const struct anert_buffer *like,
                                           struct anert_buffer **out_buffer,
                                           struct anert_error *err);

/* Makes a tensor use a buffer of the same type, from any model. Where both are laid out alike on
 * one device nothing is copied; otherwise a run copies it, an input only when it has changed. */
enum anert_status anert_model_bind(struct anert_model *model, enum anert_side side,
                                   const char *name, struct anert_buffer *buffer,
                                   struct anert_error *err);

/* Makes each run's `output` the next run's `input`, on the device. The two may trade buffers after
 * each run, so ask for their buffers afresh. */
enum anert_status anert_model_carry(struct anert_model *model, const char *output,
                                    const char *input, struct anert_error *err);

/* Element i of the tensor, in row-major order, is element i % row_length of row i / row_length.
 * These rows need not be those of the tensor's shape, nor `dtype` the tensor's. */
struct anert_view {
    void *data;
    enum anert_dtype dtype;
    int64_t row_count, row_length;
    size_t row_stride_bytes;
};

enum anert_access { ANERT_READ = 0, ANERT_READ_WRITE = 1 };

/* The device's own memory, until the buffer is unmapped. A model cannot run while one of its
 * buffers is mapped. */
enum anert_status anert_buffer_map(struct anert_buffer *buffer, enum anert_access access,
                                   struct anert_view *out_view, struct anert_error *err);
enum anert_status anert_buffer_unmap(struct anert_buffer *buffer, struct anert_error *err);

/* May be called on another thread, though never two at once, and must not use the device. */
typedef void anert_sink(void *user, const struct anert_view *view);

/* Makes each run hand an output of a host program to `sink` as soon as that program ends. Later
 * programs then reuse its memory, so it can no longer be read, bound or carried. Keeps both
 * pointers. */
enum anert_status anert_model_stream(struct anert_model *model, const char *output,
                                     anert_sink *sink, void *user, struct anert_error *err);

/* Copy dense data to or from `count` indices of one axis, from `start`: a column of a KV cache,
 * say. `dtype` is as for anert_model_write. */
struct anert_slice {
    int axis;
    int64_t start, count;
};

/* A NULL slice is the whole tensor. */
enum anert_status anert_buffer_write(struct anert_buffer *buffer, const struct anert_slice *slice,
                                     enum anert_dtype dtype, const void *data, size_t size_bytes,
                                     struct anert_error *err);
enum anert_status anert_buffer_read(struct anert_buffer *buffer, const struct anert_slice *slice,
                                    enum anert_dtype dtype, void *data, size_t size_bytes,
                                    struct anert_error *err);

/* New weights */

/* From the cheapest way to the dearest. */
enum anert_swap {
    ANERT_SWAP_AUTO = 0,   /* The cheapest that works. */
    ANERT_SWAP_INPUTS = 1, /* Copies into ports; needs anec's --weight-inputs. */
    ANERT_SWAP_RELOAD = 2, /* Rewrites a loaded program's blob, or recompiles where that fails. */
    ANERT_SWAP_RECOMPILE = 3, /* Compiles each program that holds a changed weight. */
};

/* Replaces the weights that are given, and keeps the rest. After a failure the old ones still
 * work. `out_way` may be NULL; it receives the dearest way that was taken. */
enum anert_status anert_model_set_weights(struct anert_model *model,
                                          const struct anert_weights *weights, enum anert_swap way,
                                          enum anert_swap *out_way, struct anert_error *err);

/* Looking inside */

/* A call of a GIR func. It lasts as long as its model. */
struct anert_call {
    const char *callee, *file;
    uint32_t line, column;
    const struct anert_call *caller; /* The call that this one was made in, or NULL. */
};

/* A value that a program has just computed. Valid during the callback. */
struct anert_value {
    const char *function, *name, *op; /* As the MIL file has them. */
    const char *file; /* The GIR source where the manifest names it, else the MIL. */
    uint32_t line, column;
    struct anert_type type;
    const float *data;             /* Dense. */
    const struct anert_call *call; /* The innermost that led to that line, or NULL. */
};

typedef void anert_observer(void *user, const struct anert_value *value);

/* Later runs report every value that the back end can show; only `sim` shows any. Keeps both
 * pointers. A NULL observer ends this. */
void anert_model_observe(struct anert_model *model, anert_observer *observer, void *user);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
