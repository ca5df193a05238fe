/* The layout follows the MILBlob library of coremltools. Like its reader, ours ignores the count
 * in the header and the reserved bytes, which other writers leave wrong. */
#include "ir/format/blob.h"

#include "ir/format/bytes.h"

#include <inttypes.h>
#include <string.h>

#define VERSION 2
#define SENTINEL 0xDEADBEEFU

enum { HEADER_COUNT = 0, HEADER_VERSION = 4 };
enum {
    RECORD_SENTINEL = 0,
    RECORD_DTYPE = 4,
    RECORD_SIZE = 8,
    RECORD_DATA = 16,
    RECORD_SPARE_BITS = 24,
};

static bool holds(const struct ir_blob_image *image, uint64_t offset, uint64_t size_bytes)
{
    return offset <= image->size_bytes && size_bytes <= image->size_bytes - offset;
}

static uint64_t field(const struct ir_blob_image *image, uint64_t offset, size_t size_bytes)
{
    return ir_load_le((const char *)image->bytes + offset, size_bytes);
}

static bool is_record(const struct ir_blob_image *image, uint64_t offset)
{
    return offset >= IR_BLOB_HEADER_BYTES && holds(image, offset, IR_BLOB_RECORD_BYTES) &&
           field(image, offset + RECORD_SENTINEL, 4) == SENTINEL;
}

static bool check_header(const struct ir_blob_image *image, struct ir_error *err)
{
    if (!holds(image, 0, IR_BLOB_HEADER_BYTES))
        return ir_fail(err, "the file is cut off: it has %zu bytes, and the header alone takes %d",
                       image->size_bytes, IR_BLOB_HEADER_BYTES);
    if (ir_is_lfs_pointer(image->bytes, image->size_bytes))
        return ir_fail(err, IR_LFS_POINTER_MESSAGE);
    uint64_t version = field(image, HEADER_VERSION, 4);
    return version == VERSION ||
           ir_fail(err, "not a blob file: its header gives version %" PRIu64 ", not %d", version,
                   VERSION);
}

static bool check_record(const struct ir_blob_image *image, uint64_t offset, struct ir_error *err)
{
    if (is_record(image, offset))
        return true;
    uint64_t before = offset - IR_BLOB_RECORD_BYTES;
    if (is_record(image, before) && field(image, before + RECORD_DATA, 8) == offset)
        return ir_fail(err,
                       "offset %" PRIu64 " points at a blob's data; it must point at the record, "
                       "at %" PRIu64,
                       offset, before);
    if (!holds(image, offset, IR_BLOB_RECORD_BYTES))
        return ir_fail(err,
                       "the record at offset %" PRIu64 " lies beyond the file's %zu bytes; "
                       "is the file cut off?",
                       offset, image->size_bytes);
    return ir_fail(err,
                   "there is no record at offset %" PRIu64 ": the sentinel 0xDEADBEEF is missing",
                   offset);
}

static bool find_data(const struct ir_blob_image *image, uint64_t offset, enum ir_storage storage,
                      uint64_t count, const void **out_data, struct ir_error *err)
{
    const struct ir_encoding *encoding = &ir_encodings[storage];
    if (!encoding->blob_code || count > UINT64_MAX / 64)
        return ir_fail(err, "a blob cannot hold a tensor of this type");
    uint64_t code = field(image, offset + RECORD_DTYPE, 4);
    uint64_t size = field(image, offset + RECORD_SIZE, 8);
    uint64_t start = field(image, offset + RECORD_DATA, 8);
    const char *found = ir_encodings[ir_storage_from_blob(code)].mil_name;
    if (code != encoding->blob_code)
        return ir_fail(err,
                       "the record at offset %" PRIu64 " has dtype code %" PRIu64 " (%s), "
                       "where %s needs %d",
                       offset, code, found ? found : "unknown", encoding->mil_name,
                       (int)encoding->blob_code);
    if (size != ir_storage_packed_bytes(storage, count))
        return ir_fail(err,
                       "the record at offset %" PRIu64 " holds %" PRIu64 " bytes, where %" PRIu64
                       " elements of %s need %" PRIu64,
                       offset, size, count, encoding->mil_name,
                       ir_storage_packed_bytes(storage, count));
    if (start < IR_BLOB_HEADER_BYTES)
        return ir_fail(
            err, "the record at offset %" PRIu64 " puts its data at %" PRIu64 ", inside the header",
            offset, start);
    if (!holds(image, start, size))
        return ir_fail(err,
                       "the file is cut off: it has %zu bytes, and the record at offset %" PRIu64
                       " has %" PRIu64 " bytes of data at %" PRIu64,
                       image->size_bytes, offset, size, start);
    *out_data = (const char *)image->bytes + start;
    return true;
}

bool ir_blob_find(const struct ir_blob_image *image, uint64_t offset, enum ir_storage storage,
                  uint64_t count, const void **out_data, struct ir_error *err)
{
    return (check_header(image, err) && check_record(image, offset, err) &&
            find_data(image, offset, storage, count, out_data, err)) ||
           ir_fail_in(err, "%s", image->path);
}

bool ir_blob_relative_path(const char *mil_path, const char **out_path, struct ir_error *err)
{
    size_t prefix_length = strlen(IR_BLOB_PATH_PREFIX);
    if (strncmp(mil_path, IR_BLOB_PATH_PREFIX, prefix_length) != 0)
        return ir_fail(err, "the blob path '%s' must start with '%s'", mil_path,
                       IR_BLOB_PATH_PREFIX);
    *out_path = mil_path + prefix_length;
    return ir_path_is_confined(*out_path) ||
           ir_fail(err, "the blob path '%s' must stay inside the model's folder", mil_path);
}

void ir_blob_put_header(void *image, uint32_t blob_count)
{
    char *header = memset(image, 0, IR_BLOB_HEADER_BYTES);
    ir_store_le(header + HEADER_COUNT, 4, blob_count);
    ir_store_le(header + HEADER_VERSION, 4, VERSION);
}

static size_t format_record(char *record, uint64_t offset, enum ir_storage storage, uint64_t count)
{
    uint64_t size = ir_storage_packed_bytes(storage, count);
    memset(record, 0, IR_BLOB_RECORD_BYTES);
    ir_store_le(record + RECORD_SENTINEL, 4, SENTINEL);
    ir_store_le(record + RECORD_DTYPE, 4, ir_encodings[storage].blob_code);
    ir_store_le(record + RECORD_SIZE, 8, size);
    ir_store_le(record + RECORD_DATA, 8, offset + IR_BLOB_RECORD_BYTES);
    if (ir_storage_from_blob(ir_encodings[storage].blob_code) == storage)
        ir_store_le(record + RECORD_SPARE_BITS, 8,
                    size * 8 - count * (uint64_t)ir_encodings[storage].bits);
    return size;
}

size_t ir_blob_put_record(void *image, uint64_t offset, enum ir_storage storage, uint64_t count)
{
    return format_record((char *)image + offset, offset, storage, count);
}

bool ir_blob_writer_init(struct ir_blob_writer *writer, struct ir_writer *file,
                         struct ir_digester *digester, uint32_t blob_count, struct ir_error *err)
{
    *writer = (struct ir_blob_writer){.spool.writer = file, .digester = digester};
    char header[IR_BLOB_HEADER_BYTES];
    ir_blob_put_header(header, blob_count);
    return ir_blob_append(writer, header, sizeof header, err);
}

bool ir_blob_begin(struct ir_blob_writer *writer, enum ir_storage storage, uint64_t count,
                   struct ir_error *err)
{
    char gap_and_record[2 * IR_BLOB_RECORD_BYTES] = {0};
    uint64_t offset = ir_blob_next_offset(writer->size_bytes);
    size_t gap = offset - writer->size_bytes;
    format_record(gap_and_record + gap, offset, storage, count);
    return ir_blob_append(writer, gap_and_record, gap + IR_BLOB_RECORD_BYTES, err);
}

bool ir_blob_append(struct ir_blob_writer *writer, const void *bytes, size_t size_bytes,
                    struct ir_error *err)
{
    writer->size_bytes += size_bytes;
    writer->has_holes |= !bytes;
    if (writer->memory) {
        for (size_t i = 0; !bytes && i < size_bytes; i++)
            ir_text_putc(writer->memory, 0);
        if (bytes)
            ir_text_append(writer->memory, bytes, size_bytes);
        return !writer->memory->failed || ir_fail_memory(err);
    }
    struct ir_writer *file = writer->spool.writer;
    if (!bytes)
        return !file || (ir_blob_flush(writer, err) && ir_writer_skip(file, size_bytes, err));
    if (writer->digester)
        ir_digester_add(writer->digester, bytes, size_bytes);
    return !file || ir_spool_write(&writer->spool, bytes, size_bytes, err);
}

bool ir_blob_flush(struct ir_blob_writer *writer, struct ir_error *err)
{
    return ir_spool_flush(&writer->spool, err);
}

void ir_blob_writer_fini(struct ir_blob_writer *writer)
{
    ir_spool_flush(&writer->spool, NULL);
    *writer = (struct ir_blob_writer){0};
}
