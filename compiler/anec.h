/* libanec: compiles GIR, or MIL from elsewhere, for the Apple Neural Engine.
 *
 *     struct anec_compiler *compiler = anec_create(print_diagnostic, NULL);
 *     bool ok = compiler && anec_define(compiler, "D", "512") &&
 *               anec_set(compiler, ANEC_WEIGHTS, "model.safetensors") &&
 *               anec_compile_file(compiler, "model.gir", "out/model.mil");
 *     anec_destroy(compiler);
 *
 * A call that returns false or NULL has told the handler why. That holds for a NULL argument too,
 * but a NULL compiler or model has no handler, and fails in silence. Strings are copied. The
 * library has no global state: each thread may have a compiler of its own. The deepest GIR that is
 * accepted takes 2 MiB of stack.
 *
 * Later releases may add functions, enumerators, and fields at the end of a struct. Only the
 * library makes these structs, so read them through the pointer that it gives. */
#ifndef ANEC_H
#define ANEC_H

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
#define ANEC_VERSION "0.2.0"
const char *anec_version(void);

struct anec_compiler; /* Settings, good for any number of compiles. */
struct anec_model;    /* One graph on its way through the compiler. */

enum anec_severity { ANEC_ERROR = 0, ANEC_WARNING = 1, ANEC_REMARK = 2, ANEC_NOTE = 3 };

/* Valid during the call of the handler. A note belongs to the diagnostic before it. */
struct anec_diagnostic {
    enum anec_severity severity;
    const char *path;      /* NULL when no file is at fault. */
    unsigned line, column; /* From 1, or 0 for a whole file. */
    const char *message;
    const char *text; /* All of it ready to print, with the source line and a caret. */
};

typedef void anec_handler(void *user, const struct anec_diagnostic *diagnostic);

/* The handler may be NULL. Returns NULL, in silence, when memory runs out. */
struct anec_compiler *anec_create(anec_handler *handler, void *user);
void anec_destroy(struct anec_compiler *compiler); /* After its models. Takes NULL. */

/* Each is the `anec` flag of that name. Those marked + add one item to a list. */
enum anec_setting {
    ANEC_GRAPH = 0,
    ANEC_TARGET = 1,
    ANEC_OPSET = 2,
    ANEC_ALLOW = 3,         /* + A rule. */
    ANEC_WEIGHTS = 4,       /* + A safetensors file, an index of shards, or a folder. */
    ANEC_WEIGHT_INPUTS = 5, /* + A pattern for weights that become inputs. */
    ANEC_PASS = 6,          /* + A pass to run in place of the standard ones; "" for none. */
    ANEC_DISABLE_PASS = 7,  /* + */
    ANEC_ROUTE = 8,
    ANEC_SHAPE = 9,  /* + "INPUT=1x3x224x224" */
    ANEC_SIZES = 10, /* + "NAME=32,128,512" */
    /* No flag: the suffix of the path that anec_write will be given, ".mil" by default. It shapes a
     * model from its loading on. anec_compile_file and anec_compile_text need no telling. */
    ANEC_OUTPUT_SUFFIX = 11,
    ANEC_COMPRESS = 12,  /* + "lut4", or "int8=PATTERN". The later wins. */
    ANEC_CALIBRATE = 13, /* + A file of sample inputs, or one that anec_save_statistics wrote. */
};

enum anec_switch {
    ANEC_NO_OPTIMIZATION = 0, /* -O0 */
    ANEC_WARNINGS_ARE_ERRORS = 1,
    ANEC_REMARKS = 2,
    ANEC_VERIFY_EACH = 3,
    ANEC_VERIFY_NUMERICS = 4,
};

bool anec_set(struct anec_compiler *compiler, enum anec_setting setting, const char *value);
bool anec_enable(struct anec_compiler *compiler, enum anec_switch which);

/* Overrides a param, whose default says what kind of value it takes; or sets a named dimension. */
bool anec_define(struct anec_compiler *compiler, const char *name, const char *value);

/* Makes the weight `name` read the tensor `stored_name`, which ANEC_WEIGHTS must supply. */
bool anec_alias_weight(struct anec_compiler *compiler, const char *name, const char *stored_name);

/* Serves `import "NAME"` from memory, ahead of any file of that name. */
bool anec_add_import(struct anec_compiler *compiler, const char *name, const char *text);

/* Calibrates from samples that the caller has gathered: x[inputs][count] is what the named weights
 * multiply. Give the same names each time. Later compiles use the sums for their palettes. */
bool anec_add_samples(struct anec_compiler *compiler, const char *const *weights,
                      size_t weight_count, const float *x, int64_t inputs, int64_t count);

/* Writes what calibration has gathered so far, as a safetensors file. */
bool anec_save_statistics(struct anec_compiler *compiler, const char *path);

/* Load, run the passes, write. `name` stands for the text in messages and anchors its imports. */
bool anec_compile_file(struct anec_compiler *compiler, const char *path, const char *output_path);
bool anec_compile_text(struct anec_compiler *compiler, const char *name, const char *text,
                       size_t size_bytes, const char *output_path);

/* The same in steps. A model follows its compiler's settings as they are at each step. */
struct anec_model *anec_load_file(struct anec_compiler *compiler, const char *path);
struct anec_model *anec_load_text(struct anec_compiler *compiler, const char *name,
                                  const char *text, size_t size_bytes);
void anec_unload(struct anec_model *model); /* Takes NULL. */

#define ANEC_MAX_RANK 6

enum anec_init {
    ANEC_INIT_NONE = 0,
    ANEC_INIT_ZEROS = 1,
    ANEC_INIT_ONES = 2,
    ANEC_INIT_NORMAL = 3
};

/* An input or a named weight. Its name lives as long as the model. */
struct anec_source {
    const char *name;
    bool is_weight;
    int rank;
    int64_t dims[ANEC_MAX_RANK];
    enum anec_init init;
    double deviation; /* Of ANEC_INIT_NORMAL. */
};

typedef bool anec_source_visitor(void *user, const struct anec_source *source);

/* Visits them as the graph declares them, a weight once for each mention. Stops with false as soon
 * as the visitor returns false. */
bool anec_visit_sources(const struct anec_model *model, anec_source_visitor *visit, void *user);

struct anec_pass_event {
    const char *pass;
    bool finished; /* False ahead of the pass. The fields below are set after it. */
    bool changed;
    double seconds;
};

/* May print the model as GIR or DOT. Returning false stops the run, with no diagnostic. */
typedef bool anec_observer(void *user, struct anec_model *model,
                           const struct anec_pass_event *event);

/* With ANEC_SIZES the passes run for each size in turn, and the observer prints the one in hand.
 * The observer may be NULL. After a failure the model is good only for unloading. */
bool anec_run_passes(struct anec_model *model, anec_observer *observer, void *user);

/* Writes the MIL text, the manifest beside it and the blobs; or, on failure, nothing. */
bool anec_write(struct anec_model *model, const char *output_path);

/* Writes one model or more into one folder, where they share blob files. The first one's compiler
 * and checkpoint serve them all. */
bool anec_write_together(struct anec_model *const *models, const char *const *output_paths,
                         size_t count);

enum anec_format { ANEC_MIL = 0, ANEC_GIR = 1, ANEC_JSON = 2, ANEC_DOT = 3, ANEC_COST_REPORT = 4 };

/* The text belongs to the model, and is valid until the next call on it. All but GIR and DOT give
 * the graph its ports first, as anec_write does, if the passes have not. */
const char *anec_print(struct anec_model *model, enum anec_format format);

enum anec_scrutiny {
    ANEC_SYNTAX = 0, /* The grammar; for GIR also names and types, in every graph. */
    ANEC_RULES = 1,  /* The target's rules: on MIL as it stands, and on what GIR compiles to. */
};

/* Reports what is wrong, and writes nothing. */
bool anec_check_file(struct anec_compiler *compiler, const char *path, enum anec_scrutiny scrutiny);
bool anec_check_text(struct anec_compiler *compiler, const char *name, const char *text,
                     size_t size_bytes, enum anec_scrutiny scrutiny);

/* Names the passes in alphabetical order. False past the last. */
bool anec_pass_at(size_t index, const char **out_name, const char **out_summary);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
