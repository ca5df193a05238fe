/* A blob file: searched for whatever its own records claim, and then used by a fixed program. */
#include "ir/format/blob.h"
#include "ir/format/bytes.h"
#include "testsuite/fuzz/support/fuzz.h"

static const char program[] =
    "program(1.3) { func main<ios18>(tensor<fp16, [1, 4, 1, 32]> x) {\n"
    "tensor<fp16, [1, 4, 1, 1]> w = const()[val = tensor<fp16, [1, 4, 1, 1]>(\n"
    "    BLOBFILE(path = string(\"@model_path/weights/0.bin\"), offset = uint64(64)))];\n"
    "tensor<fp16, [1, 4, 1, 32]> y = mul(x = x, y = w);\n"
    "} -> (y); }\n";

static void read_record(const struct ir_blob_image *image, size_t offset, enum ir_storage storage)
{
    uint64_t size_bytes = ir_load_le((const char *)image->bytes + offset + 8, 8);
    uint64_t count = size_bytes * 8 / (uint64_t)ir_encodings[storage].bits;
    const void *data;
    struct ir_error err;
    if (ir_blob_find(image, offset, storage, count, &data, &err))
        fuzz_touch(data, ir_storage_packed_bytes(storage, count));
}

void fuzz_blob(struct fuzz_input input)
{
    struct ir_blob_image image = {
        .path = "0.bin", .bytes = input.bytes, .size_bytes = input.size_bytes};
    for (size_t offset = 0; offset + 16 <= input.size_bytes; offset += IR_BLOB_RECORD_BYTES) {
        for (enum ir_storage i = 0; i < IR_STORAGE_COUNT; i++) {
            if (ir_encodings[i].blob_code)
                read_record(&image, offset, i);
        }
    }
    const void *data;
    if (!ir_blob_find(&image, IR_BLOB_HEADER_BYTES, IR_STORE_F16, 4, &data, &(struct ir_error){0}))
        return;
    struct fuzz_input mil = {program, sizeof program - 1};
    fuzz_write("weights/0.bin", input);
    fuzz_compile("model.mil", mil);
    fuzz_execute(mil, input);
}
