// RUN: rm -rf %t && mkdir %t && %self %t
/* What the runtime's API says to a caller's mistakes, and the calls that need no second back end.
 */
#include "testsuite/support/fixture.h"

#include <string.h>

#define CHECK_INVALID(f, call, text) \
    (CHECK_INT(call, ANERT_INVALID), CHECK_CONTAINS((f)->err.message, text))

static void bad_devices(struct fixture *f)
{
    struct anert_device *device;
    struct anert_device_options options = {.backend = "gpu"};
    CHECK_INVALID(f, anert_device_open(&options, &device, &f->err), "unknown back end 'gpu'");
    CHECK(device == NULL);
    options = (struct anert_device_options){.backend = "cpu", .exact = true};
    CHECK_INVALID(f, anert_device_open(&options, &device, &f->err), "only sim");
    options = (struct anert_device_options){.threads = -1};
    CHECK_INT(anert_device_open(&options, &device, NULL), ANERT_INVALID);
    options = (struct anert_device_options){.reserved[6] = 1};
    CHECK_INVALID(f, anert_device_open(&options, &device, &f->err), "not zeroed");
    struct anert_model *model;
    struct anert_model_options later = {.reserved[0] = 1};
    CHECK_INVALID(f, anert_model_load(f->device, "m.mil", &later, &model, &f->err), "not zeroed");
    anert_device_close(NULL);
    anert_model_destroy(NULL);
    anert_buffer_release(NULL);
}

static void bad_tensors(struct fixture *f)
{
    struct anert_model *model = fixture_model(
        f, "graph main(hidden: f16[2, 3], bias: f16[3]) { return y = hidden + bias }");
    float data[6] = {0};
    struct anert_error *err = &f->err;
    CHECK(anert_model_tensor(model, ANERT_INPUT, 2) == NULL);
    CHECK_INVALID(f, anert_model_write(model, "hiden", ANERT_F32, data, sizeof data, err),
                  "has no input 'hiden'; did you mean 'hidden'?");
    CHECK_INVALID(f, anert_model_read(model, "hidden", ANERT_F32, data, sizeof data, err),
                  "has no output 'hidden'");
    CHECK_INVALID(f, anert_model_write(model, "hidden", ANERT_F16, data, sizeof data, err),
                  "input 'hidden': f16[2, 3] takes 12 bytes, but the data has 24");
    CHECK_INVALID(f, anert_model_read(model, "y", ANERT_I32, data, sizeof data, err),
                  "the tensor is f16[2, 3], but the data is i32");
    CHECK_INVALID(f, anert_model_carry(model, "y", "bias", err),
                  "'bias' is f16[3], but the output is f16[2, 3]");

    struct anert_buffer *buffer = fixture_buffer(f, model, ANERT_INPUT, "hidden");
    CHECK_INVALID(f, anert_model_bind(model, ANERT_INPUT, "bias", buffer, err),
                  "but the buffer is f16[2, 3]");
    struct anert_slice slice = {.axis = 2, .count = 1};
    CHECK_INVALID(f, anert_buffer_write(buffer, &slice, ANERT_F32, data, 8, err), "has no axis 2");
    slice = (struct anert_slice){.axis = 1, .start = 2, .count = 2};
    CHECK_INVALID(f, anert_buffer_read(buffer, &slice, ANERT_F32, data, 16, err),
                  "axis 1 of f16[2, 3] has no 2 indices from 2");
    CHECK_INVALID(f, anert_buffer_unmap(buffer, err), "not mapped");
    struct anert_view view;
    MUST(f, anert_buffer_map(buffer, ANERT_READ, &view, err));
    CHECK_INVALID(f, anert_buffer_map(buffer, ANERT_READ, &view, err), "is mapped");
    anert_buffer_release(buffer);
    anert_model_destroy(model);
}

static void null_arguments(struct fixture *f)
{
    struct anert_model *model = fixture_model(f, "graph main(x: f16[2]) { return y = x * 2 }");
    struct anert_error *err = &f->err;
    struct anert_model *other;
    struct anert_model_options options = {.allow_count = 1};
    CHECK_INVALID(f, anert_model_load(NULL, f->path, NULL, &other, err), "the device is NULL");
    CHECK_INVALID(f, anert_model_load(f->device, NULL, NULL, &other, err), "the path is NULL");
    CHECK_INVALID(f, anert_model_load(f->device, f->path, &options, &other, err), "allow is NULL");
    CHECK_INVALID(f, anert_model_load_text(f->device, NULL, "", 0, NULL, &other, err), "the name");
    CHECK_INVALID(f, anert_model_load_text(f->device, "t", NULL, 9, NULL, &other, err), "the text");

    float data[2] = {0};
    CHECK_INVALID(f, anert_model_run(NULL, err), "the model is NULL");
    CHECK_INVALID(f, anert_model_flops(NULL, &(double){0}, err), "the model is NULL");
    CHECK_INVALID(f, anert_model_write(NULL, "x", ANERT_F32, data, 8, err), "the model is NULL");
    CHECK_INVALID(f, anert_model_write(model, NULL, ANERT_F32, data, 8, err), "name is NULL");
    CHECK_INVALID(f, anert_model_read(model, "y", ANERT_F32, NULL, 8, err), "the data is NULL");

    struct anert_weights weights = {.count = 1};
    CHECK_INVALID(f, anert_model_set_weights(model, NULL, 0, NULL, err), "weights is NULL");
    CHECK_INVALID(f, anert_model_set_weights(model, &weights, 0, NULL, err), "tensors is NULL");
    CHECK_INVALID(f, anert_model_set_weights(model, &weights, 9, NULL, err), "9 is not a way");

    struct anert_buffer *buffer;
    struct anert_view view;
    CHECK_INVALID(f, anert_model_bind(model, ANERT_INPUT, "x", NULL, err), "the buffer is NULL");
    CHECK_INVALID(f, anert_buffer_create_like(NULL, &buffer, err), "the buffer is NULL");
    CHECK_INVALID(f, anert_buffer_write(NULL, NULL, ANERT_F32, data, 8, err), "the buffer is NULL");
    CHECK_INVALID(f, anert_buffer_map(NULL, ANERT_READ, &view, err), "the buffer is NULL");
    CHECK_INVALID(f, anert_buffer_unmap(NULL, err), "the buffer is NULL");
    buffer = fixture_buffer(f, model, ANERT_INPUT, "x");
    CHECK_INVALID(f, anert_buffer_map(buffer, 2, &view, err), "2 is not a kind of access");
    anert_buffer_release(buffer);
    anert_model_destroy(model);
}

static void a_misspelt_weight_is_not_passed_over(struct fixture *f)
{
    struct anert_model *model =
        fixture_model(f, "graph main(x: f16[2]) {\n"
                         "  gain = weight(\"gain\", f16[2], init=ones)\n"
                         "  return y = x * gain + weight(\"bias\", f16[2], init=ones)\n"
                         "}");
    struct anert_weight tensors[] = {{"gain", {ANERT_F32, 1, {2}}, (float[]){3, 4}},
                                     {"biass", {ANERT_F32, 1, {2}}, (float[]){5, 6}}};
    struct anert_weights weights = {.tensors = tensors, .count = 2};
    CHECK_INVALID(f, anert_model_set_weights(model, &weights, ANERT_SWAP_AUTO, NULL, &f->err),
                  "no weight 'biass'; did you mean 'bias'?");
    anert_model_destroy(model);
}

static void buffers_take_turns(struct fixture *f)
{
    struct anert_model *model = fixture_model(f, "graph main(x: f16[2]) { return y = x * 2 }");
    struct anert_buffer *own = fixture_buffer(f, model, ANERT_INPUT, "x"), *buffers[3];
    for (int i = 0; i < 3; i++) {
        MUST(f, anert_buffer_create_like(own, &buffers[i], &f->err));
        MUST(f, anert_buffer_write(buffers[i], NULL, ANERT_F32, (float[]){i, 5}, 8, &f->err));
    }
    anert_buffer_release(own);
    for (int turn = 0; turn < 7; turn++) {
        MUST(f, anert_model_bind(model, ANERT_INPUT, "x", buffers[turn % 3], &f->err));
        fixture_run(f, model);
        CHECK_OUTPUT(f, model, "y", 2.F * (turn % 3), 10);
    }
    for (int i = 0; i < 3; i++)
        anert_buffer_release(buffers[i]);
    anert_model_destroy(model);
}

static void a_buffer_crosses_devices(struct fixture *f)
{
    struct fixture other;
    fixture_open(&other, f->folder, (struct anert_device_options){.backend = "cpu"});
    struct anert_model *first = fixture_model(f, "graph main(x: f32[2, 3]) { return y = x + 1 }");
    struct anert_model *second = fixture_load(&other, f->path);
    struct anert_buffer *middle = fixture_buffer(f, first, ANERT_OUTPUT, "y");
    struct anert_buffer *former = fixture_buffer(f, second, ANERT_INPUT, "x");
    MUST(f, anert_model_bind(second, ANERT_INPUT, "x", middle, &f->err));
    anert_buffer_release(middle);
    for (int i = 0; i < 2; i++) {
        fixture_write(f, first, "x", FLOATS(i, 10));
        fixture_run(f, first);
        fixture_run(f, second);
        CHECK_OUTPUT(f, second, "y", i + 2.F, 12);
    }
    float untouched[6];
    MUST(f, anert_buffer_read(former, NULL, ANERT_F32, untouched, sizeof untouched, &f->err));
    CHECK_NEAR(untouched[0], 0, 0);
    anert_buffer_release(former);
    anert_model_destroy(first);
    anert_model_destroy(second);
    anert_device_close(other.device);
}

static void text_with_weights_in_memory(struct fixture *f)
{
    static const char text[] =
        "program(1.3) { func main<ios18>(tensor<fp16, [1, 2, 1, 1]> x) {\n"
        "  tensor<fp16, [1, 2, 1, 1]> k = const()[name = string(\"k\"), val = tensor<fp16, "
        "[1, 2, 1, 1]>(BLOBFILE(path = string(\"@model_path/k.bin\"), offset = uint64(64)))];\n"
        "  tensor<fp16, [1, 2, 1, 1]> y = mul(x = x, y = k)[name = string(\"y\")];\n"
        "} -> (y); }";
    struct anert_model *model;
    CHECK_INVALID(
        f, anert_model_load_text(f->device, "t", text, strlen(text), NULL, &model, &f->err), "'k'");
    CHECK_INVALID(f, anert_model_load_text(f->device, "t", text, 20, NULL, &model, &f->err),
                  "t:1:");
    struct anert_weight k = {"k", {ANERT_F32, 1, {2}}, (float[]){3, 4}};
    struct anert_model_options options = {.weights = {.tensors = &k, .count = 1}};
    MUST(f, anert_model_load_text(f->device, "t", text, strlen(text), &options, &model, &f->err));
    CHECK(!anert_model_get_info(model).has_manifest);
    k.type.rank = 7;
    CHECK_INVALID(f, anert_model_set_weights(model, &options.weights, 0, NULL, &f->err),
                  "weight 'k'");
    fixture_write(f, model, "x", FLOATS(2));
    fixture_run(f, model);
    CHECK_OUTPUT(f, model, "y", 6, 8);
    anert_model_destroy(model);
}

static void note_square(void *user, const struct anert_value *value)
{
    if (strcmp(value->op, "mul") != 0)
        return;
    CHECK_STRING(value->file, "test.gir");
    CHECK_INT(value->line, 3);
    *(float *)user = value->data[0];
}

static void an_observer_sees_inner_values(struct fixture *f)
{
    struct anert_model *model = fixture_model(f, "graph main(x: f16[4]) {\n"
                                                 "  x = x + 1\n"
                                                 "  square = x * x\n"
                                                 "  return y = square - 1\n"
                                                 "}");
    float square = 0;
    anert_model_observe(model, note_square, &square);
    fixture_write(f, model, "x", FLOATS(2));
    fixture_run(f, model);
    CHECK_NEAR(square, 9, 0);
    anert_model_destroy(model);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    struct fixture f;
    fixture_open(&f, argv[1], (struct anert_device_options){.backend = "sim"});
    bad_devices(&f);
    bad_tensors(&f);
    null_arguments(&f);
    a_misspelt_weight_is_not_passed_over(&f);
    buffers_take_turns(&f);
    a_buffer_crosses_devices(&f);
    text_with_weights_in_memory(&f);
    an_observer_sees_inner_values(&f);
    anert_device_close(f.device);
    return check_status();
}
