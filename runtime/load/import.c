#include "runtime/load/import.h"

#include "ir/diag/error.h"
#include "ir/format/blob.h"

static bool find_blob(const struct rt_blob *file, const struct mil_blob *blob,
                      enum ir_storage storage, int64_t count, const void **out_data,
                      struct ir_error *err)
{
    struct ir_blob_image image = {blob->path, file->bytes, file->size_bytes};
    return ir_blob_find(&image, blob->offset, storage, (uint64_t)count, out_data, err);
}

static bool read_blob(void *user, const struct mil_blob *blob, const struct mil_type *type,
                      const void **out_data, struct ir_error *err)
{
    return find_blob(user, blob, type->scalar, mil_type_count(type), out_data, err);
}

bool rt_import(const struct rt_source *source, struct mil_import *out_import, struct ir_error *err)
{
    struct ir_diags diags = ir_diags_into_error(err);
    struct rt_blob file = source->blob;
    struct mil_import_options options = {.diags = &diags, .blobs = {read_blob, &file}};
    return mil_import(source->function, &options, out_import);
}

bool rt_find_weight(const struct rt_source *source, const struct mil_weight *weight,
                    const void **out_data, struct ir_error *err)
{
    const struct mil_value *value = weight->value;
    return find_blob(&source->blob, &value->blob, value->type->scalar, mil_type_count(value->type),
                     out_data, err) ||
           ir_fail_in(err, "constant '%s'", weight->op->attrs->weight.name);
}
