/* What the subcommands share: their common flags, and a model that is loaded and given its inputs
 * as those say. A function that returns false has printed why. */
#ifndef TOOLS_ANERT_SESSION_H
#define TOOLS_ANERT_SESSION_H

#include "ir/eval/tensor.h"
#include "runtime/anert.h"
#include "tools/cli/backends.h"
#include "tools/cli/cli.h"

/* The first member of a command's options, so that the flags below can fill it. */
struct session_options {
    int backend, route; /* Indices into the choices of their flags. */
    int64_t threads;
    bool no_reuse;
    const char *weights, *target, *size;
    struct cli_list allow;
    struct cli_list inputs;
    bool random;
    int64_t seed;
};

extern const struct cli_flag session_device_flags[], session_model_flags[], session_input_flags[];

/* Start with {.command = "anert run", .options = &options}. */
struct session {
    const char *command;
    const struct session_options *options;
    bool exact; /* Opens `sim` as the fp32 reference, whatever the options say. */
    struct anert_device *device;
    struct anert_model *model;
    struct ir_tensor
        *inputs; /* In the model's order, rounded; empty for a state that has no file. */
    size_t input_count;
    bool has_moved; /* The model does not run where the device opened. */
};

struct ir_type session_type(const struct anert_tensor *tensor);

/* For mistakes that need no file to be seen. Returns an exit code. */
int session_check_usage(const struct session *session);

/* The steps, in order. Opening says which back end it took, and why. */
bool session_open(struct session *session);
bool session_load(struct session *session, const char *path);
bool session_gather_inputs(struct session *session);

/* The shapes of the input files, which choose a model's size. A file that cannot be read now, or
 * read twice, is left out. NULL when memory runs out. */
struct anert_shape *session_input_shapes(const struct session *session, struct ir_arena *arena,
                                         size_t *out_count);

/* What to call the place where kernels run: the back end, or "coreml", which may be the CPU. */
const char *session_label(const struct session *session);

/* Writes gathered inputs, which may be another session's, to the model. */
bool session_write_inputs(const struct session *session, const struct ir_tensor *inputs);

bool session_run(const struct session *session);

/* The caller releases `out`. Floats are stored as f32. */
bool session_read_output(const struct session *session, size_t index, struct ir_tensor *out);

/* Writes FOLDER/NAME.npy, and makes the folder. In NAME, "%" and whatever a file name cannot hold
 * become %XX, so distinct names stay distinct. */
bool session_save(const struct session *session, const char *folder, const char *name,
                  const struct ir_tensor *tensor);

/* The same for an output, after those before it. Fails rather than overwrite one of them. */
bool session_save_output(const struct session *session, const char *folder, size_t index,
                         const struct ir_tensor *tensor);

/* Prints the error of a call that failed, and passes on whether it succeeded. */
bool session_check(const struct session *session, enum anert_status status,
                   const struct anert_error *err);

void session_fini(struct session *session);

#endif
