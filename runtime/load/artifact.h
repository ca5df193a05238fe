/* The files of a compiled model, read and checked against each other. */
#ifndef RUNTIME_LOAD_ARTIFACT_H
#define RUNTIME_LOAD_ARTIFACT_H

#include "ir/mil/package.h"
#include "ir/target/target.h"
#include "ir/weights/artifact.h"
#include "runtime/anert.h"

/* A model at one size. It borrows all but its store from the files. */
struct rt_artifact {
    const char *path;      /* Of the MIL file or the package. */
    const char *size_name; /* "" for a model's only size. */
    struct mil_program *mil;
    struct ir_manifest *manifest;
    bool bare;  /* The manifest was made up from the MIL. */
    bool mixed; /* See struct rt_source. */
    struct ir_target target;
    struct ir_store *store;
};

/* A zeroed one is safe to finalize. */
struct rt_files {
    struct rt_artifact *artifacts; /* One for each size. */
    size_t artifact_count;
    struct mil_program *mil;
    struct ir_artifact stored;
    struct mil_package package; /* Owns `mil`, if that is where it came from. */
    struct ir_arena arena;
};

struct rt_reading {
    struct ir_store_pool *pool;
    /* Without a manifest, blob files may then be absent, which leaves their constants unbound. */
    bool weights_follow;
    const struct anert_shape *shapes; /* For flexible inputs. */
    size_t shape_count;
};

/* `path` is a MIL file, a folder with a model.mil, or a package. */
bool rt_files_read(struct rt_files *files, const char *path, const struct rt_reading *reading,
                   struct ir_error *err);

/* From MIL text alone, which is copied. Every BLOBFILE constant is unbound. */
bool rt_files_from_text(struct rt_files *files, const char *name, const char *text,
                        size_t size_bytes, const struct rt_reading *reading, struct ir_error *err);

void rt_files_fini(struct rt_files *files);

#endif
