/* The rules about BLOBFILE constants, and the files that they point into. */
#include "ir/format/blob.h"
#include "ir/mil/check/checker.h"

#include <inttypes.h>

#define MAX_WEIGHT_BYTES 0x1p31

static void check_record(struct mil_checker *c, const struct mil_value *value, const char *name)
{
    const struct mil_blob_reader *reader = &c->options->blobs;
    struct ir_error err, ignored;
    const void *data = NULL;
    if (reader->read(reader->user, &value->blob, value->type, &data, &err)) {
        c->totals.unread_blobs += !data;
        return;
    }
    struct mil_blob earlier = {value->blob.path, value->blob.offset - IR_BLOB_RECORD_BYTES};
    if (value->blob.offset >= IR_BLOB_RECORD_BYTES &&
        reader->read(reader->user, &earlier, value->type, &data, &ignored))
        mil_breach(c, IR_RULE_BLOB_OFFSET,
                   "constant '%s' points at its data, at %" PRIu64
                   " in %s; its record is at %" PRIu64,
                   name, value->blob.offset, earlier.path, earlier.offset);
    else
        mil_breach(c, IR_RULE_BLOB_RECORD, "constant '%s': %s", name, err.message);
}

static void check_value(struct mil_checker *c, const struct mil_value *value)
{
    if (!value || value->kind != MIL_BLOB)
        return;
    const struct mil_statement *statement = c->statement;
    const char *name = statement->result_count ? statement->results[0].name : statement->op_name;
    const char *path = value->blob.path;
    if (value->blob.offset < IR_BLOB_HEADER_BYTES && c->options->purpose != MIL_CHECK_OUTPUT &&
        *path)
        mil_breach(c, IR_RULE_BLOB_OFFSET, "constant '%s' points into the header of %s", name,
                   path);
    else if (c->options->blobs.read)
        check_record(c, value, name);

    /* The lowering's paths are not final yet, and it has one file for a function. */
    if (c->options->purpose != MIL_CHECK_OUTPUT) {
        if (!c->blob_path)
            c->blob_path = path;
        if (strcmp(c->blob_path, path) != 0)
            mil_breach(c, IR_RULE_ONE_BLOB_FILE, "'%s' is in %s, but earlier weights are in %s",
                       name, path, c->blob_path);
    }

    bool fitted = c->weight_bytes <= MAX_WEIGHT_BYTES;
    c->weight_bytes +=
        (double)mil_type_count(value->type) * ir_encodings[value->type->scalar].bits / 8;
    if (fitted && c->weight_bytes > MAX_WEIGHT_BYTES)
        mil_breach(c, IR_RULE_WEIGHT_SIZE, "with '%s' the weights of '%s' pass 2 GiB", name,
                   c->function->name);
}

void mil_check_blobs(struct mil_checker *c)
{
    const struct mil_statement *statement = c->statement;
    if (statement->result_count > 0)
        check_value(c, statement->results[0].value);
    for (uint32_t i = 0; i < statement->arg_count + statement->attr_count; i++) {
        if (!statement->args[i].var->name)
            check_value(c, statement->args[i].var->value);
    }
}
