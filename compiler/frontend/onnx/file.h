/* An ONNX file, parsed, with its tensors left where they lie in it or in the files beside it. */
#ifndef COMPILER_FRONTEND_ONNX_FILE_H
#define COMPILER_FRONTEND_ONNX_FILE_H

#include "compiler/frontend/frontend.h"
#include "compiler/frontend/onnx/schema.pb-c.h"

#define ONNX_MAX_BYTES ((size_t)INT32_MAX) /* Protobuf's own limit. */
#define ONNX_MAX_NESTING 64                /* Of subgraphs and calls of functions. */

struct onnx_file {
    const char *path;
    size_t size_bytes, field_count;
    OnnxPb__Model *model;
    struct ir_checkpoint *weights; /* Owns the mappings, and all else that tensors point to. */
    struct ir_map data_files;      /* By location. */
    struct ir_arena arena;         /* Holds the messages. */
};

/* Close the file even after a failure. No error here names the file itself. */
bool onnx_open(struct onnx_file *out, const struct frontend_input *input,
               struct ir_checkpoint *weights, struct ir_error *err);
void onnx_close(struct onnx_file *file);

struct onnx_span {
    const char *bytes;
    size_t size_bytes;
};

/* A message whose `bytes` fields are not copied; read them with onnx_span_of. NULL on failure. */
void *onnx_unpack(struct onnx_file *file, const ProtobufCMessageDescriptor *descriptor,
                  struct onnx_span span, struct ir_error *err);
struct onnx_span onnx_span_of(ProtobufCBinaryData field);

/* The value of the last entry with that key, as a string; or NULL. */
const char *onnx_entry(struct onnx_file *file, OnnxPb__Entry *const *entries, size_t count,
                       const char *key);

/* Translates one of the standard's codes for element types. */
bool onnx_element_type(int64_t code, enum ir_storage *out, struct ir_error *err);
const char *onnx_element_name(enum ir_storage element);

/* The elements last as long as the checkpoint. */
bool onnx_read_tensor(struct onnx_file *file, const OnnxPb__Tensor *tensor, struct ir_array *out,
                      struct ir_error *err);

/* Makes a tensor one of the checkpoint's. */
bool onnx_add_weight(struct onnx_file *file, const char *name, const struct ir_array *array,
                     struct ir_error *err);

/* Two subgraphs may use one name, so the weights of each get a prefix. NULL without memory. */
const char *onnx_branch_prefix(struct onnx_file *file, const char *outer_prefix,
                               const OnnxPb__Node *node, const char *attribute);

/* Adds every tensor of the model that an import may take for a weight. */
bool onnx_add_all_weights(struct onnx_file *file, struct ir_error *err);

#endif
