/* An npy file. What can be read can be read as any type, and comes back the same once written. */
#include "ir/format/npy.h"
#include "testsuite/fuzz/support/fuzz.h"

#include <unistd.h>

static void write_and_read_back(const struct ir_tensor *tensor)
{
    const char *path = fuzz_path("copy.npy");
    struct ir_tensor copy;
    struct ir_error err;
    FUZZ_REQUIRE(ir_npy_write(path, tensor, &err) && ir_npy_read(path, &copy, &err), err.message);
    FUZZ_REQUIRE(ir_type_equal(&copy.type, &tensor->type), path);
    FUZZ_REQUIRE(memcmp(copy.data, tensor->data, ir_tensor_bytes(tensor)) == 0, path);
    ir_tensor_release(&copy);
    unlink(path);
}

void fuzz_npy(struct fuzz_input input)
{
    const char *path = fuzz_write("input.npy", input);
    struct ir_tensor tensor = {0};
    struct ir_error err = {0};
    if (!ir_npy_read(path, &tensor, &err)) {
        FUZZ_REQUIRE(strstr(err.message, path), err.message);
        return;
    }
    write_and_read_back(&tensor);
    struct ir_type type = tensor.type;
    ir_tensor_release(&tensor);
    for (type.dtype = IR_F16; type.dtype <= IR_BOOL; type.dtype++) {
        if (ir_npy_read_as(path, &type, &tensor, &err))
            ir_tensor_release(&tensor);
    }
}
