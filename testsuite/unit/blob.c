// RUN: rm -rf %t && mkdir -p %t && cd %t && %self
/* The bytes that the blob writer gives, and each fault that the reader names. */
#include "ir/format/blob.h"

#include "ir/format/bytes.h"
#include "testsuite/support/check.h"

static const uint64_t counts[] = {13, 33, 10};
static struct ir_error err;

static void write_three(void)
{
    struct ir_writer file;
    struct ir_blob_writer writer;
    REQUIRE(ir_writer_open(&file, "w.bin", &err));
    REQUIRE(ir_blob_writer_init(&writer, &file, NULL, 3, &err));
    for (size_t i = 0; i < IR_COUNT_OF(counts); i++) {
        char data[66];
        memset(data, (int)i + 1, sizeof data);
        CHECK(ir_blob_begin(&writer, IR_STORE_F16, counts[i], &err));
        CHECK(ir_blob_append(&writer, data, 2 * counts[i], &err));
    }
    ir_blob_writer_fini(&writer);
    REQUIRE(ir_writer_commit(&file, &err));
}

static void test_layout(const struct ir_blob_image *image)
{
    static const size_t records[] = {64, 192, 384};
    char expected[468] = {3, 0, 0, 0, 2};
    for (size_t i = 0; i < IR_COUNT_OF(counts); i++) {
        char *record = expected + records[i];
        ir_store_le(record, 4, 0xDEADBEEF);
        ir_store_le(record + 4, 4, 1);
        ir_store_le(record + 8, 8, 2 * counts[i]);
        ir_store_le(record + 16, 8, records[i] + 64);
        memset(record + 64, (int)i + 1, 2 * counts[i]);

        const void *data = NULL;
        CHECK(ir_blob_find(image, records[i], IR_STORE_F16, counts[i], &data, &err));
        CHECK(data == (const char *)image->bytes + records[i] + 64);
    }
    REQUIRE(image->size_bytes == sizeof expected);
    CHECK(memcmp(image->bytes, expected, sizeof expected) == 0);
}

static const char *fault(struct ir_blob_image image, size_t size_bytes, uint64_t offset,
                         enum ir_storage storage, uint64_t count)
{
    const void *data;
    image.size_bytes = size_bytes;
    return ir_blob_find(&image, offset, storage, count, &data, &err) ? "" : err.message;
}

static void test_faults(struct ir_blob_image image)
{
    CHECK_CONTAINS(fault(image, 468, 128, IR_STORE_F16, 13),
                   "w.bin: offset 128 points at a blob's data");
    CHECK_CONTAINS(fault(image, 468, 448, IR_STORE_F16, 10), "must point at the record, at 384");
    CHECK_CONTAINS(fault(image, 468, 0, IR_STORE_F16, 13), "no record at offset 0");
    CHECK_CONTAINS(fault(image, 468, UINT64_MAX, IR_STORE_F16, 13), "beyond the file's 468 bytes");
    CHECK_CONTAINS(fault(image, 468, 64, IR_STORE_F32, 13), "code 1 (fp16), where fp32 needs 2");
    CHECK_CONTAINS(fault(image, 468, 64, IR_STORE_F16, 14), "holds 26 bytes");
    CHECK_CONTAINS(fault(image, 467, 384, IR_STORE_F16, 10), "w.bin: the file is cut off");
    CHECK_CONTAINS(fault(image, 10, 64, IR_STORE_F16, 13), "cut off");
    image.bytes = (const char *)image.bytes + 64;
    CHECK_CONTAINS(fault(image, 400, 64, IR_STORE_F16, 13), "not a blob file");
}

static void test_packed_elements(void)
{
    char bytes[192] = {0};
    ir_blob_put_header(bytes, 1);
    CHECK_INT(ir_blob_put_record(bytes, 64, IR_STORE_U3, 7), 3);
    CHECK_INT(bytes[64 + 24], 3);
    CHECK_STRING(fault((struct ir_blob_image){"", bytes, 0}, 131, 64, IR_STORE_U3, 7), "");
}

static void test_paths(void)
{
    const char *path = NULL;
    CHECK(ir_blob_relative_path("@model_path/weights/a..b.bin", &path, &err));
    CHECK_STRING(path, "weights/a..b.bin");
    CHECK(!ir_blob_relative_path("@model_path/weights/../../w.bin", &path, &err));
    CHECK(!ir_blob_relative_path("@model_path//w.bin", &path, &err));
    CHECK(!ir_blob_relative_path("w.bin", &path, &err));
}

int main(void)
{
    write_three();
    struct ir_file file;
    REQUIRE(ir_file_map(&file, "w.bin", &err));
    struct ir_blob_image image = {"w.bin", file.bytes, file.size_bytes};
    test_layout(&image);
    test_faults(image);
    test_packed_elements();
    test_paths();
    ir_file_close(&file);
    return check_status();
}
