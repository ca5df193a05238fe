/* The stages between a lowered graph and its files:
 *
 *   share.c     lets identical programs use one function
 *   layout.c    gives each static value a place in a blob file
 *   blobs.c     writes the blob files
 *   describe.c  makes the manifest, with places.c for its source locations
 *   publish.c   gives all the files their names at once
 */
#ifndef COMPILER_OUTPUT_ARTIFACT_INTERNAL_H
#define COMPILER_OUTPUT_ARTIFACT_INTERNAL_H

#include "compiler/output/artifact/artifact.h"
#include "compiler/output/compressed.h"
#include "compiler/output/weights.h"
#include "ir/format/blob.h"
#include "ir/manifest/manifest.h"
#include "ir/mil/tree.h"
#include "ir/weights/derive.h"

#define ARTIFACT_BLOB_FOLDER "weights"
#define ARTIFACT_BLOB_SUFFIX ".bin"
#define ARTIFACT_NAME_DIGITS 6

/* One entry of a blob file. */
struct artifact_slot {
    struct ir_digest
        key; /* Of how it is derived, so equal keys mean equal data under any weights. */
    struct artifact_file *file;
    uint64_t offset;
    struct ir_type type;
    enum ir_storage storage;
    const struct artifact_unit *owner; /* The first model to use it, whose op it is made from. */
    const struct ir_op *op;
    const struct artifact_unit *last_user;
    size_t entry; /* Its index in the manifest at hand. */
};

struct artifact_file {
    size_t index;
    bool for_ports; /* No function refers to it. */
    char *mil_path; /* The digits of the digest are filled in once the file is written. */
    uint64_t size_bytes;
    IR_VEC(struct artifact_slot *) slots;
    struct ir_map slots_by_key;
    struct ir_digest digest;
    struct ir_writer writer;
};

/* A static value as a model needs it stored. */
struct artifact_need {
    const struct ir_op *value;
    enum ir_storage storage;
    struct mil_blob *blob; /* NULL unless a function refers to it. */
};

struct artifact_use {
    struct artifact_slot *slot;
    const struct ir_op *op; /* In the model's own graph; NULL if no weight affects it. */
};

struct artifact_program {
    const struct ir_region *region;
    const struct mil_function *lowered;  /* Its own, which has its source locations. */
    const struct mil_function *function; /* The one that is printed. */
};

/* One model at one size. */
struct artifact_unit {
    const struct ir_graph *graph;
    const char *mil_path, *size;
    /* The first size of a model has the files, and in the end the functions, of all its sizes, and
     * counts them. In the others this is 0. */
    size_t size_count;
    struct mil_program *mil;
    IR_VEC(struct artifact_program) programs;
    IR_VEC(struct artifact_need) needs; /* Those of the functions. */
    IR_VEC(struct artifact_use) uses;
    struct artifact_slot **loaded; /* By op id, for values that the schedule loads. */
    struct ir_deriver *deriver;
    struct ir_writer mil_writer, manifest_writer;
};

/* One compile. */
struct artifact {
    const struct output_options *options;
    struct artifact_unit *units;
    size_t unit_count;
    IR_VEC(struct artifact_file *) files;
    struct output_losses losses;
    const char *folder; /* NULL when nothing is written. */
    bool with_ir;       /* Manifests show the graph too. */
    struct ir_arena arena;
    /* The cause of a failure, unless that has been reported, and what it concerns. */
    struct ir_error err;
    struct ir_loc err_loc;
};

/* Lists the unit's programs, and drops from its MIL each function that repeats an earlier one. */
bool artifact_share_functions(struct artifact *a, struct artifact_unit *unit);

/* The lowering's place_blob, for a unit; it only notes the need. False when memory runs out. */
bool artifact_note_need(struct artifact_unit *unit, const struct ir_op *value,
                        enum ir_storage storage, struct mil_blob *blob);

/* How the MIL names a blob file of the model, with zeros for digits. NULL when memory runs out. */
char *artifact_blob_path(struct ir_arena *arena, const char *model_path);

/* Places all that the unit needs, and completes its BLOBFILEs. */
bool artifact_lay_out(struct artifact *a, struct artifact_unit *unit);

/* Works out the file's contents and name, and writes it if its writer is open. */
bool artifact_write_blob(struct artifact *a, struct artifact_file *file);

static inline uint64_t artifact_slot_bytes(const struct artifact_slot *slot)
{
    return ir_storage_packed_bytes(slot->storage, (uint64_t)ir_type_count(&slot->type));
}

/* The file's path under the model's folder. */
static inline const char *artifact_file_path(const struct artifact_file *file)
{
    return file->mil_path + strlen(IR_BLOB_PATH_PREFIX);
}

/* Appends the manifest of a model, given its first size. */
bool artifact_describe(struct artifact *a, struct artifact_unit *unit, struct ir_digest mil_digest,
                       struct ir_text *out);

/* Fails if a file is in the way of the manifest that is somebody else's. */
bool artifact_check_replaceable(const char *manifest_path, struct ir_error *err);

/* Commits every writer, and removes the blob files that this leaves unused. */
bool artifact_publish(struct artifact *a);

#endif
