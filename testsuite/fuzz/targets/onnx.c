/* An ONNX model and its external data: imported, compiled and printed, and read for its weights. */
#include "compiler/frontend/onnx/onnx.h"

#include "testsuite/fuzz/support/fuzz.h"

void fuzz_onnx(struct fuzz_input input)
{
    struct fuzz_input data = input, model = fuzz_take_part(&data);
    fuzz_write("data", data);
    const char *path = fuzz_write("model.onnx", model);

    struct ir_checkpoint weights = {0};
    struct ir_error err = {0};
    FUZZ_REQUIRE(frontend_onnx.add_weights(&weights, path, NULL, &err) ||
                     strstr(err.message, "model.onnx"),
                 err.message);
    ir_checkpoint_fini(&weights);
    fuzz_compile("model.onnx", model);
}
