/* What the fuzz targets share. docs/testing.md says how they are run. */
#ifndef TESTSUITE_FUZZ_SUPPORT_FUZZ_H
#define TESTSUITE_FUZZ_SUPPORT_FUZZ_H

#include "compiler/anec.h"
#include "ir/support/file.h"
#include "runtime/anert.h"

#include <stdlib.h>
#include <string.h>

struct fuzz_input {
    const char *bytes;
    size_t size_bytes;
};

/* One for each file of targets/. */
#define FUZZ_TARGETS(X) \
    X(gir)              \
    X(mil)              \
    X(blob)             \
    X(manifest) X(safetensors) X(npy) X(tokenizer) X(checkpoint) X(template) X(onnx) X(package)
#define FUZZ_DECLARE(name) void fuzz_##name(struct fuzz_input input);
FUZZ_TARGETS(FUZZ_DECLARE)

/* Chooses the target, once in a process. An unknown name ends it. */
void fuzz_set_up(const char *name);

/* Gives the target one input. A finding aborts. */
void fuzz_one(struct fuzz_input input);

/* Makes a finding of a broken promise. `detail` is read only then. */
#define FUZZ_REQUIRE(condition, detail) ((condition) ? (void)0 : fuzz_fail(#condition, detail))
_Noreturn void fuzz_fail(const char *promise, const char *detail);

/* An input holds several files with a line of "%%%%" between them. This takes off the first. */
struct fuzz_input fuzz_take_part(struct fuzz_input *rest);

/* NULL if the input does not hold the text. */
const char *fuzz_find(struct fuzz_input input, const char *text);

/* For formats that may name any file: whether a string could be a path out of the folder. */
bool fuzz_may_leave_folder(struct fuzz_input input);

/* One of `count` choices, which follows from the input and the question alone. */
unsigned fuzz_choose(struct fuzz_input input, const char *question, unsigned count);

/* A place in the process's own folder, which has subfolders "weights" and "run". Valid during
 * fuzz_one. */
const char *fuzz_path(const char *name);

/* Writes a file there, and returns its path. */
const char *fuzz_write(const char *name, struct fuzz_input contents);

/* Reads every byte, for the sanitizer to see. */
void fuzz_touch(const void *bytes, size_t size_bytes);

/* compile.c: takes a model to MIL text or to a package, with settings that the input chooses. */
void fuzz_compile(const char *name, struct fuzz_input source);
void fuzz_compile_file(const char *path, struct fuzz_input input);

/* execute.c: loads the text as model.mil, on a back end that the whole input chooses; runs it,
 * replaces its weights and runs it again. Does nothing if the text declares so much that the run
 * would be slow by right. */
void fuzz_execute(struct fuzz_input mil, struct fuzz_input whole);

#endif
