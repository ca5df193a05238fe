/* model.json: all that the runtime needs beside the MIL text and the blobs. docs/artifact.md gives
 * the JSON. In a manifest that has been read every index is in range, all types agree, and each
 * tensor is an input or is set by exactly one step, ahead of its uses. */
#ifndef IR_MANIFEST_MANIFEST_H
#define IR_MANIFEST_MANIFEST_H

#include "ir/graph.h"
#include "ir/mil/tree.h"
#include "ir/support/digest.h"

#define IR_MANIFEST_FORMAT 2 /* The newest. A manifest gets the oldest that can express it. */

/* An input or output of the model. Outputs may share a tensor, with each other or an input. */
struct ir_manifest_value {
    const char *name;
    size_t tensor;
    /* An input that starts as zeros. The output of its name is its value for the next run. */
    bool state;
};

/* A port is rows of type.dims[rank - 1] elements. The first `width` of each row are the tensor's
 * next elements, converted, and the rest is padding. At rank 0 the width is 1. */
struct ir_manifest_port {
    const char *name;    /* The port's: "i000". */
    const char *value;   /* The GIR name of what it carries. */
    struct ir_type type; /* As the MIL function declares it. */
    size_t tensor;
    int64_t width;
    int64_t surface_bytes; /* 0 in a host program. */
};

/* Ports are in the order of the function's parameters and results. Programs may share a function.
 */
struct ir_manifest_program {
    const char *function;
    const char *name; /* Of the kernel or host block. */
    bool on_engine;
    struct ir_manifest_port *inputs, *outputs;
    size_t input_count, output_count;
    const char *locations, *calls; /* See ir_locations_next. `calls` may be NULL. */
};

/* A call of a GIR func, which some statement was made in. */
struct ir_manifest_call {
    const char *callee;
    size_t source;
    uint32_t line, column;
    size_t caller; /* The earlier call that this one was made in, or IR_NO_CALL. */
};

#define IR_NO_CALL SIZE_MAX

enum ir_step_kind {
    IR_STEP_RUN,  /* Runs `program`. */
    IR_STEP_JOIN, /* result = `operands`, joined along `axis`. */
    IR_STEP_PART, /* result = operands[0] from `start` on along `axis`, as long as its type says. */
    IR_STEP_LOAD, /* result = the elements of `entry`, which has its dtype and count. */
};

struct ir_manifest_step {
    enum ir_step_kind kind;
    size_t program, entry, result;
    size_t *operands, operand_count;
    int64_t axis, start;
};

/* Where a named weight's present values came from. */
enum ir_weight_origin { IR_WEIGHT_UNBOUND, IR_WEIGHT_FROM_INIT, IR_WEIGHT_FROM_CHECKPOINT };

struct ir_manifest_weight {
    const struct ir_op *op; /* In `derivation`; its attributes are the name, type and init. */
    enum ir_weight_origin origin;
};

struct ir_manifest_blob {
    const char *path; /* Under the manifest's folder: "weights/model-1f3a9c.bin". */
    uint64_t size_bytes;
    struct ir_digest digest; /* Of the file. Empty where that has holes for unbound weights. */
};

/* Entries are ordered by blob, and within one by offset. */
struct ir_manifest_entry {
    struct ir_type type;
    /* In `derivation`: the entry is this op's elements, converted. NULL for an entry that depends
     * on no named weight, and so never changes. */
    const struct ir_op *op;
    size_t blob;
    uint64_t offset;         /* Of the record. */
    enum ir_storage storage; /* That of its type, but for the codes of a compressed weight. */
};

static inline uint64_t ir_entry_bytes(const struct ir_manifest_entry *entry)
{
    return ir_storage_packed_bytes(entry->storage, (uint64_t)ir_type_count(&entry->type));
}

/* For people to read. The errors are relative, and NaN where they are not known. */
struct ir_compressed_weight {
    const char *name, *form;
    uint64_t elements, size_bytes;
    double error, product_error; /* The second is not stored. */
};

void ir_print_compressed(const struct ir_compressed_weight *weights, size_t count,
                         struct ir_text *out);

/* How the JSON spells the enums. Each list ends with NULL. */
extern const char *const ir_device_names[]; /* By `on_engine`. */
extern const char *const ir_step_names[];
extern const char *const ir_weight_origin_names[];

/* Owns all that it points to. A zeroed manifest is safe to finalize. A model that is compiled for
 * several sizes has one of these for each, in one file; they share the MIL and the blobs. */
struct ir_manifest {
    const char *graph_name;
    struct ir_digest mil_digest;
    const char *size; /* Such as "S=32", or NULL without --sizes. */
    const char *target;
    const char *route; /* NULL for the private routes. */
    const char **allowed_rules;
    const char **sources; /* The paths that locations refer to. */
    struct ir_manifest_call *calls;
    size_t allowed_rule_count, source_count, call_count;

    struct ir_type *tensors; /* What lives outside the programs. */
    struct ir_manifest_value *inputs, *outputs;
    struct ir_manifest_program *programs;
    struct ir_manifest_step *steps;
    size_t tensor_count, input_count, output_count, program_count, step_count;

    struct ir_graph *derivation; /* Weights, constants, and ops on them in the derived region. */
    struct ir_manifest_weight *weights;
    struct ir_manifest_blob *blobs;
    struct ir_manifest_entry *entries;
    struct ir_compressed_weight *compressed;
    size_t weight_count, blob_count, entry_count, compressed_count;

    struct ir_arena arena;
};

/* "out/model.json" for "out/model.mil". NULL when memory runs out. */
char *ir_manifest_path(struct ir_arena *arena, const char *mil_path);

/* Where a new manifest waits while the MIL is replaced: "out/model.json.new". Passes NULL on. */
char *ir_manifest_pending_path(struct ir_arena *arena, const char *manifest_path);

/* Gives an array with the manifest of each size, at least one. On failure the error names the file
 * and the field, and the array is NULL. */
bool ir_manifest_read_sizes(struct ir_manifest **out, size_t *out_count, const char *path,
                            struct ir_error *err);
void ir_manifests_destroy(struct ir_manifest *manifests, size_t count);

/* The same for a model that must have one size. On failure `out` is left zeroed. */
bool ir_manifest_read(struct ir_manifest *out, const char *path, struct ir_error *err);

/* Whether these are the very bytes of the MIL that the manifest was written with. */
bool ir_manifest_has_digest(const struct ir_manifest *manifest, const char *text,
                            size_t size_bytes);

/* Fails unless this is the program that the manifest was written with, white space aside. */
bool ir_manifest_check_mil(const struct ir_manifest *manifest, const struct mil_program *program,
                           struct ir_error *err);

/* Appends the JSON of a model's sizes. Of `derivation` it writes the ops that entries need, and
 * `weights` must list the weights among those, in their order. A graph, which may be NULL, becomes
 * the member "ir". */
bool ir_manifest_write(const struct ir_manifest *sizes, size_t count, const struct ir_graph *graph,
                       struct ir_text *out, struct ir_error *err);

/* For each op id of `derivation`, whether an entry needs the op. The caller frees the array. */
bool *ir_manifest_needed_ops(const struct ir_manifest *manifest);

void ir_manifest_fini(struct ir_manifest *manifest);

struct ir_place {
    const char *path;
    uint32_t line, column; /* 0 in a model that is not text, where the path says it all. */
    const struct ir_manifest_call *call; /* The innermost that led here, or NULL. */
};

/* Where a call was made. */
struct ir_place ir_call_site(const struct ir_manifest *manifest,
                             const struct ir_manifest_call *call);

/* Builds one program's `locations`, a statement at a time. Start it zeroed. */
struct ir_locations {
    struct ir_text text;
    size_t source;
    uint32_t line, column;
    bool has_place;
};

#define IR_NO_SOURCE SIZE_MAX

/* `source` is an index into the manifest's sources, or IR_NO_SOURCE for nowhere. */
void ir_locations_add(struct ir_locations *locations, size_t source, uint32_t line,
                      uint32_t column);

/* Adds a statement to a program's `calls`. `last` starts as IR_NO_CALL. */
void ir_calls_add(struct ir_text *calls, size_t *last, size_t call);

/* Reads both back. Start with {.at = program->locations, .calls = program->calls}. */
struct ir_location_reader {
    const char *at, *calls;
    size_t source;
    struct ir_place last; /* Has a path once a place has been read. */
};

/* Where in the GIR source the next statement of the program's function came from. Constants count
 * as statements. False when that is not known. */
bool ir_locations_next(const struct ir_manifest *manifest, struct ir_location_reader *reader,
                       struct ir_place *out);

#endif
