/* conformance FOLDER BACKEND [ROUTE]: what every back end must do behind the runtime's API. The
 * numbers are small integers and halves, so that all of them agree exactly. */
#include "ir/support/arena.h"
#include "testsuite/support/fixture.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static void ports_keep_their_names(struct fixture *f)
{
    struct anert_model *model =
        fixture_model(f, "graph main(z: f16[3], a: f16[3]) {\n"
                         "  for i in 0..40 { output \"o{i}\" = z - a + i }\n"
                         "}");
    CHECK_STRING(anert_model_tensor(model, ANERT_INPUT, 0)->name, "z");
    CHECK_INT(anert_model_count(model, ANERT_OUTPUT), 40);
    fixture_write(f, model, "z", FLOATS(10, 20, 30));
    fixture_write(f, model, "a", FLOATS(1));
    fixture_run(f, model);
    for (int i = 0; i < 40; i++) {
        const char *name = anert_model_tensor(model, ANERT_OUTPUT, (size_t)i)->name;
        CHECK_OUTPUT(f, model, name, 9.F + i, 19.F + i, 29.F + i);
    }
    anert_model_destroy(model);
}

static void each_output_has_its_own_buffer(struct fixture *f)
{
    struct anert_model *model =
        fixture_model(f, "graph main(x: f32[2], unused: f16[5]) {\n"
                         "  return same = x, a = x + 1, b = x + 1, k = const([7, 8], f16[2])\n"
                         "}");
    fixture_write(f, model, "unused", FLOATS(9));
    fixture_write(f, model, "x", FLOATS(1 + 0x1p-20F, 2));
    fixture_run(f, model);
    fixture_write(f, model, "x", FLOATS(3, 4));
    CHECK_OUTPUT(f, model, "same", 1 + 0x1p-20F, 2);
    fixture_run(f, model);
    const char *const overwritten[] = {"a", "k"};
    for (size_t i = 0; i < IR_COUNT_OF(overwritten); i++) {
        struct anert_buffer *buffer = fixture_buffer(f, model, ANERT_OUTPUT, overwritten[i]);
        MUST(f, anert_buffer_write(buffer, NULL, ANERT_F32, (float[]){0, 0}, 8, &f->err));
        anert_buffer_release(buffer);
    }
    CHECK_OUTPUT(f, model, "b", 4, 5);
    fixture_run(f, model);
    CHECK_OUTPUT(f, model, "a", 4, 5);
    CHECK_OUTPUT(f, model, "k", 7, 8);
    anert_model_destroy(model);
}

static void padding_reaches_no_result(struct fixture *f)
{
    struct anert_model *model =
        fixture_model(f, "graph main(x: f16[1, 3, 1, 40]) {\n"
                         "  return y = x + 1, sum = reduce_sum(x, axes=[3])\n"
                         "}");
    struct anert_buffer *x = fixture_buffer(f, model, ANERT_INPUT, "x");
    struct anert_view view;
    MUST(f, anert_buffer_map(x, ANERT_READ_WRITE, &view, &f->err));
    REQUIRE(view.dtype == ANERT_F16);
    CHECK_INT(view.row_count * view.row_length, 120);
    memset(view.data, 0xff, (size_t)view.row_count * view.row_stride_bytes); /* NaN */
    for (int64_t i = 0; i < 120; i++) {
        char *row = (char *)view.data + (size_t)(i / view.row_length) * view.row_stride_bytes;
        ((uint16_t *)row)[i % view.row_length] = i % 2 ? 0x4000 : 0x3c00;
    }
    CHECK_INT(anert_model_run(model, &f->err), ANERT_INVALID);
    CHECK_CONTAINS(f->err.message, "the buffer of 'x' is mapped");
    MUST(f, anert_buffer_unmap(x, &f->err));
    fixture_run(f, model);
    CHECK_OUTPUT(f, model, "y", 2, 3);
    CHECK_OUTPUT(f, model, "sum", 60);
    anert_model_destroy(model);
    anert_buffer_release(x);
}

static void host_programs_and_other_types(struct fixture *f)
{
    struct anert_model *model =
        fixture_model(f, "graph main(ids: i32[3], keep: bool[3, 1], far: f32[1]) {\n"
                         "  rows = gather(const([1, 2, 3, 4, 5, 6], f16[3, 2]), ids)\n"
                         "  y = rows * cast(keep, dtype=f16) + 0.5\n"
                         "  host wide { z = cast(y, dtype=f32) * far }\n"
                         "  return y, z, whole = cast(y, dtype=i32), large = greater(y, 2)\n"
                         "}");
    MUST(f, anert_model_write(model, "ids", ANERT_I32, (int32_t[]){2, 1, 0}, 12, &f->err));
    MUST(f, anert_model_write(model, "keep", ANERT_BOOL, (uint8_t[]){1, 0, 1}, 3, &f->err));
    fixture_write(f, model, "far", FLOATS(1e6F));
    fixture_run(f, model);
    CHECK_OUTPUT(f, model, "y", 5.5F, 6.5F, 0.5F, 0.5F, 1.5F, 2.5F);
    CHECK_OUTPUT(f, model, "z", 5.5e6F, 6.5e6F, 5e5F, 5e5F, 1.5e6F, 2.5e6F);
    int32_t whole[6];
    uint8_t large[6];
    MUST(f, anert_model_read(model, "whole", ANERT_I32, whole, sizeof whole, &f->err));
    MUST(f, anert_model_read(model, "large", ANERT_BOOL, large, sizeof large, &f->err));
    CHECK(memcmp(whole, (int32_t[]){5, 6, 0, 0, 1, 2}, sizeof whole) == 0);
    CHECK(memcmp(large, (uint8_t[]){1, 1, 0, 0, 0, 1}, sizeof large) == 0);

    MUST(f, anert_model_write(model, "ids", ANERT_I32, (int32_t[]){2, 3, 0}, 12, &f->err));
    CHECK(anert_model_run(model, &f->err) != ANERT_OK);
    CHECK_CONTAINS(f->err.message, "gather");
    anert_model_destroy(model);
}

static void joins_and_parts(struct fixture *f)
{
    struct anert_model *model =
        fixture_model(f, "graph main(x: f16[2, 3]) {\n"
                         "  both = join(x + 10, x, axis=1)\n"
                         "  middle = part(both, axis=1, start=2, size=2)\n"
                         "  return both, twice = middle * 2, tall = concat(x * 2, x, axis=0)\n"
                         "}");
    fixture_write(f, model, "x", FLOATS(1, 2, 3, 4, 5, 6));
    fixture_run(f, model);
    CHECK_OUTPUT(f, model, "both", 11, 12, 13, 1, 2, 3, 14, 15, 16, 4, 5, 6);
    CHECK_OUTPUT(f, model, "twice", 26, 2, 32, 8);
    CHECK_OUTPUT(f, model, "tall", 2, 4, 6, 8, 10, 12, 1, 2, 3, 4, 5, 6);
    anert_model_destroy(model);
}

static void one_program_feeds_the_next(struct fixture *f)
{
    struct anert_model *model = fixture_model(f, "graph main(x: f16[1, 8, 1, 32]) {\n"
                                                 "  kernel first { x = x + 1 }\n"
                                                 "  kernel second { x = x * 2 }\n"
                                                 "  host third { x = x - 1 }\n"
                                                 "  kernel fourth { x = x * x }\n"
                                                 "  return y = x\n"
                                                 "}");
    struct anert_device_info before = fixture_info(f);
    fixture_write(f, model, "x", FLOATS(1, 2));
    fixture_run(f, model);
    CHECK_OUTPUT(f, model, "y", 9, 25);
    CHECK_INT(fixture_info(f).dispatches - before.dispatches, 3);
    CHECK_INT(fixture_info(f).copied_bytes, before.copied_bytes);
    anert_model_destroy(model);
}

static void surfaces_of_unequal_size(struct fixture *f)
{
    struct anert_model *model =
        fixture_model(f, "graph main(x: f16[1, 8, 1, 32]) {\n"
                         "  kernel small { x = x + 1 }\n"
                         "  kernel large { y = tile(x, reps=[1, 256, 1, 1]) * 2 }\n"
                         "  return y\n"
                         "}");
    for (int i = 0; i < 2; i++) {
        fixture_write(f, model, "x", FLOATS(i, 5));
        fixture_run(f, model);
        CHECK_OUTPUT(f, model, "y", 2.F * i + 2, 12);
    }
    anert_model_destroy(model);
}

static void models_share_a_cache(struct fixture *f)
{
    struct anert_model *sum =
        fixture_model(f, "graph main(k: f16[1, 2, 1, 64]) { return y = reduce_sum(k, axes=[3]) }");
    struct anert_model *max =
        fixture_model(f, "graph main(k: f16[1, 2, 1, 64]) { return y = reduce_max(k, axes=[3]) }");
    struct anert_buffer *cache = fixture_buffer(f, sum, ANERT_INPUT, "k");
    MUST(f, anert_model_bind(max, ANERT_INPUT, "k", cache, &f->err));
    uint64_t copied = fixture_info(f).copied_bytes;
    for (int n = 1; n <= 3; n++) {
        struct anert_slice column = {.axis = 3, .start = 60 + n, .count = 1};
        MUST(f, anert_buffer_write(cache, &column, ANERT_F32, (float[]){n, 10}, 8, &f->err));
        fixture_run(f, sum);
        fixture_run(f, max);
        CHECK_OUTPUT(f, sum, "y", n * (n + 1) / 2.F, 10.F * n);
        CHECK_OUTPUT(f, max, "y", n, 10);
    }
    CHECK_INT(fixture_info(f).copied_bytes, copied);
    anert_model_destroy(sum);
    float tail[4];
    struct anert_slice columns = {.axis = 3, .start = 62, .count = 2};
    MUST(f, anert_buffer_read(cache, &columns, ANERT_F32, tail, sizeof tail, &f->err));
    CHECK(tail[0] == 2 && tail[1] == 3 && tail[2] == 10 && tail[3] == 10);
    anert_buffer_release(cache);
    fixture_run(f, max);
    CHECK_OUTPUT(f, max, "y", 3, 10);
    anert_model_destroy(max);
}

/* A host program wants dense rows, so this buffer cannot serve the kernel's padded port. */
static void another_layout_is_copied_when_it_changes(struct fixture *f)
{
    struct anert_model *host =
        fixture_model(f, "graph main(x: f16[4, 3]) { host h { y = x * 2 }\n return y }");
    struct anert_model *kernel = fixture_model(f, "graph main(x: f16[4, 3]) { return y = x + 1 }");
    struct anert_buffer *middle = fixture_buffer(f, host, ANERT_OUTPUT, "y");
    struct anert_buffer *first = fixture_buffer(f, host, ANERT_INPUT, "x");
    MUST(f, anert_model_bind(kernel, ANERT_INPUT, "x", middle, &f->err));
    MUST(f, anert_model_bind(kernel, ANERT_OUTPUT, "y", first, &f->err));
    fixture_write(f, host, "x", FLOATS(1, 2, 3));
    for (int i = 0; i < 2; i++) {
        fixture_run(f, host);
        fixture_run(f, kernel);
    }
    CHECK_OUTPUT(f, kernel, "y", 7, 11, 15);
    uint64_t copied = fixture_info(f).copied_bytes;
    fixture_run(f, kernel);
    CHECK(fixture_info(f).copied_bytes - copied <= 12 * sizeof(uint16_t));
    anert_buffer_release(middle);
    anert_buffer_release(first);
    anert_model_destroy(host);
    anert_model_destroy(kernel);
}

static void state_stays_on_the_device(struct fixture *f)
{
    struct anert_model *model = fixture_model(
        f, "graph main(sum: f16[1, 4, 1, 32], x: f16[1, 4, 1, 32]) { return next = sum + x }");
    MUST(f, anert_model_carry(model, "next", "sum", &f->err));
    CHECK_INT(anert_model_carry(model, "next", "x", &f->err), ANERT_INVALID);
    struct anert_buffer *initial = fixture_buffer(f, model, ANERT_INPUT, "sum");
    uint64_t copied = fixture_info(f).copied_bytes;
    fixture_write(f, model, "x", FLOATS(1, 2));
    for (int n = 1; n <= 5; n++) {
        fixture_run(f, model);
        CHECK_OUTPUT(f, model, "next", n, 2.F * n);
    }
    MUST(f, anert_model_bind(model, ANERT_INPUT, "sum", initial, &f->err));
    fixture_write(f, model, "sum", FLOATS(100));
    fixture_run(f, model);
    fixture_run(f, model);
    CHECK_OUTPUT(f, model, "next", 102, 104);
    CHECK_INT(fixture_info(f).copied_bytes, copied);
    anert_buffer_release(initial);
    anert_model_destroy(model);
}

static void one_buffer_as_input_and_output(struct fixture *f)
{
    struct anert_model *model =
        fixture_model(f, "graph main(x: f16[2, 2]) { return y = transpose(x) + 1 }");
    struct anert_buffer *x = fixture_buffer(f, model, ANERT_INPUT, "x");
    MUST(f, anert_model_bind(model, ANERT_OUTPUT, "y", x, &f->err));
    fixture_write(f, model, "x", FLOATS(1, 2, 3, 4));
    for (int i = 0; i < 3; i++)
        fixture_run(f, model);
    CHECK_OUTPUT(f, model, "y", 4, 6, 5, 7);
    anert_buffer_release(x);
    anert_model_destroy(model);
}

static const char two_layers[] = "graph main(x: f16[1, 2, 1, 1]) {\n"
                                 "  for i in 0..2 {\n"
                                 "    w = weight(\"w{i}\", f16[2, 2], init=ones)\n"
                                 "    kernel layer { x = conv(x, transpose(w)) }\n"
                                 "  }\n"
                                 "  return y = x\n"
                                 "}";

static void swap_one_way(struct fixture *f, enum anert_swap way)
{
    const char *pattern = way == ANERT_SWAP_INPUTS ? "w*" : NULL;
    struct anert_model *model = fixture_load(f, fixture_compile(f, two_layers, pattern));
    struct anert_model *twin = fixture_load(f, f->path);
    uint64_t compiles = fixture_info(f).compiles;
    fixture_write(f, model, "x", FLOATS(1, 2));
    fixture_write(f, twin, "x", FLOATS(1, 2));
    enum anert_swap taken;
    MUST(f, fixture_swap(f, model, "w0", 2, 1, way, &taken));
    MUST(f, fixture_swap(f, model, "w1", 2, 1, way, &taken));
    fixture_run(f, model);
    CHECK_OUTPUT(f, model, "y", 1, 2);
    MUST(f, fixture_swap(f, model, "w1", 2, 3, way, &taken));
    CHECK(taken == way || (way == ANERT_SWAP_RELOAD && taken == ANERT_SWAP_RECOMPILE));
    CHECK(way != ANERT_SWAP_INPUTS || fixture_info(f).compiles == compiles);

    CHECK_INT(fixture_swap(f, model, "w1", 2, 70000, way, NULL), ANERT_INVALID);
    CHECK_CONTAINS(f->err.message, "w1");
    CHECK_INT(fixture_swap(f, model, "w1", 3, 1, way, NULL), ANERT_INVALID);
    CHECK_INT(fixture_swap(f, model, "w2", 2, 1, way, NULL), ANERT_INVALID);
    if (!pattern) {
        CHECK_INT(fixture_swap(f, model, "w1", 2, 5, ANERT_SWAP_INPUTS, NULL), ANERT_INVALID);
        CHECK_CONTAINS(f->err.message, "--weight-inputs");
    }
    fixture_run(f, model);
    fixture_run(f, twin);
    CHECK_OUTPUT(f, model, "y", 3, 6);
    CHECK_OUTPUT(f, twin, "y", 6, 6);
    anert_model_destroy(model);
    anert_model_destroy(twin);
}

static void new_weights_in_each_way(struct fixture *f)
{
    swap_one_way(f, ANERT_SWAP_INPUTS);
    swap_one_way(f, ANERT_SWAP_RELOAD);
    swap_one_way(f, ANERT_SWAP_RECOMPILE);
}

static void layers_of_one_shape_share_a_program(struct fixture *f)
{
    int loaded = fixture_info(f).loaded_programs;
    uint64_t compiles = fixture_info(f).compiles;
    struct anert_model *model =
        fixture_load(f, fixture_compile(f,
                                        "graph main(x: f16[1, 4, 1, 32]) {\n"
                                        "  for i in 0..6 {\n"
                                        "    w = weight(\"w{i}\", f16[4, 4], init=ones)\n"
                                        "    kernel layer { x = conv(x, w) * 0.5 }\n"
                                        "  }\n"
                                        "  return y = x\n"
                                        "}",
                                        "w*"));
    CHECK_INT(anert_model_get_info(model).kernels, 6);
    CHECK(fixture_info(f).compiles - compiles <= 1);
    CHECK(fixture_info(f).loaded_programs - loaded <= 1);
    MUST(f, fixture_swap(f, model, "w3", 4, 6, ANERT_SWAP_AUTO, NULL));
    fixture_write(f, model, "x", FLOATS(1));
    fixture_run(f, model);
    CHECK_OUTPUT(f, model, "y", 96);
    anert_model_destroy(model);
}

static void (*const cases[])(struct fixture *) = {
    ports_keep_their_names,
    each_output_has_its_own_buffer,
    padding_reaches_no_result,
    host_programs_and_other_types,
    joins_and_parts,
    one_program_feeds_the_next,
    surfaces_of_unequal_size,
    models_share_a_cache,
    another_layout_is_copied_when_it_changes,
    state_stays_on_the_device,
    one_buffer_as_input_and_output,
    new_weights_in_each_way,
    layers_of_one_shape_share_a_program,
};

int main(int argc, char **argv)
{
    REQUIRE(argc == 3 || argc == 4);
    struct fixture f;
    fixture_open(&f, argv[1], (struct anert_device_options){.backend = argv[2], .route = argv[3]});
    for (size_t i = 0; i < IR_COUNT_OF(cases); i++)
        cases[i](&f);
    if (!strstr(f.last_warning.message, "Core ML runs"))
        CHECK_STRING(f.last_warning.message, "");
    anert_device_close(f.device);
    return check_status();
}
