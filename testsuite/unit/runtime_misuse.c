// RUN: rm -rf %t && mkdir %t && %self %t %backend
/* Honest mistakes: a NULL in any place, and threads that share a device. */
#include "testsuite/support/fixture.h"

#include <pthread.h>

#define REFUSED(call) \
    (f.err.message[0] = '\0', CHECK_INT(call, ANERT_INVALID), CHECK_CONTAINS(f.err.message, "NULL"))

enum { THREADS = 4, ROUNDS = 300, LENGTH = 64 };

static struct fixture f;

static void null_devices_and_loads(void)
{
    struct anert_error *err = &f.err;
    struct anert_model *model;
    REFUSED(anert_device_open(NULL, NULL, err));
    CHECK_INT(anert_device_open(NULL, NULL, NULL), ANERT_INVALID);
    CHECK(!anert_device_get_info(NULL).backend);
    anert_device_close(NULL);

    REFUSED(anert_model_load(NULL, f.path, NULL, &model, err));
    REFUSED(anert_model_load(f.device, NULL, NULL, &model, err));
    REFUSED(anert_model_load(f.device, f.path, NULL, NULL, err));
    REFUSED(anert_model_load_text(NULL, "m", "", 0, NULL, &model, err));
    REFUSED(anert_model_load_text(f.device, NULL, "", 0, NULL, &model, err));
    REFUSED(anert_model_load_text(f.device, "m", NULL, 0, NULL, &model, err));
    REFUSED(anert_model_load_text(f.device, "m", "", 0, NULL, NULL, err));
    const struct anert_model_options holed[] = {
        {.allow_count = 1}, {.shape_count = 1}, {.weights.count = 1}};
    for (size_t i = 0; i < sizeof holed / sizeof *holed; i++)
        REFUSED(anert_model_load(f.device, f.path, &holed[i], &model, err));
    CHECK(!model);
}

static void ignore_view(void *user, const struct anert_view *view)
{
    (void)user, (void)view;
}

static void null_models(struct anert_buffer *buffer)
{
    struct anert_error *err = &f.err;
    struct anert_buffer *none;
    float data[LENGTH] = {0};
    double flops;
    CHECK(!anert_model_get_info(NULL).kernels && !anert_model_count(NULL, ANERT_INPUT));
    CHECK(!anert_model_tensor(NULL, ANERT_INPUT, 0) && !anert_model_size_name(NULL, 0));
    CHECK(!anert_model_size_count(NULL) && !anert_model_selected(NULL));
    anert_model_observe(NULL, NULL, NULL);
    anert_model_destroy(NULL);
    REFUSED(anert_model_flops(NULL, &flops, err));
    REFUSED(anert_model_write(NULL, "x", ANERT_F32, data, sizeof data, err));
    REFUSED(anert_model_read(NULL, "y", ANERT_F32, data, sizeof data, err));
    REFUSED(anert_model_run(NULL, err));
    REFUSED(anert_model_run_until(NULL, "y", err));
    REFUSED(anert_model_reset(NULL, err));
    REFUSED(anert_model_select(NULL, 0, err));
    REFUSED(anert_model_fit(NULL, NULL, 0, err));
    REFUSED(anert_model_buffer(NULL, ANERT_INPUT, "x", &none, err));
    REFUSED(anert_model_bind(NULL, ANERT_INPUT, "x", buffer, err));
    REFUSED(anert_model_carry(NULL, "y", "x", err));
    REFUSED(anert_model_stream(NULL, "y", ignore_view, NULL, err));
    REFUSED(anert_model_set_weights(NULL, &(struct anert_weights){0}, ANERT_SWAP_AUTO, NULL, err));
}

static void null_arguments(struct anert_model *model, struct anert_buffer *buffer)
{
    struct anert_error *err = &f.err;
    struct anert_buffer *none;
    float data[LENGTH] = {0};
    REFUSED(anert_model_flops(model, NULL, err));
    REFUSED(anert_model_write(model, NULL, ANERT_F32, data, sizeof data, err));
    REFUSED(anert_model_write(model, "x", ANERT_F32, NULL, sizeof data, err));
    REFUSED(anert_model_read(model, NULL, ANERT_F32, data, sizeof data, err));
    REFUSED(anert_model_read(model, "y", ANERT_F32, NULL, sizeof data, err));
    REFUSED(anert_model_run_until(model, NULL, err));
    REFUSED(anert_model_fit(model, NULL, 1, err));
    REFUSED(anert_model_fit(model, &(struct anert_shape){0}, 1, err));
    REFUSED(anert_model_buffer(model, ANERT_INPUT, NULL, &none, err));
    REFUSED(anert_model_buffer(model, ANERT_INPUT, "x", NULL, err));
    REFUSED(anert_model_bind(model, ANERT_INPUT, NULL, buffer, err));
    REFUSED(anert_model_bind(model, ANERT_INPUT, "x", NULL, err));
    REFUSED(anert_model_carry(model, NULL, "x", err));
    REFUSED(anert_model_carry(model, "y", NULL, err));
    REFUSED(anert_model_stream(model, NULL, ignore_view, NULL, err));
    CHECK_INT(anert_model_stream(model, "y", NULL, NULL, err), ANERT_INVALID);
    REFUSED(anert_model_set_weights(model, NULL, ANERT_SWAP_AUTO, NULL, err));
    CHECK_INT(anert_model_buffer(model, (enum anert_side)2, "y", &none, err), ANERT_INVALID);
}

static void null_buffers(struct anert_buffer *buffer)
{
    struct anert_error *err = &f.err;
    struct anert_buffer *none;
    struct anert_view view;
    float data[LENGTH] = {0};
    anert_buffer_release(NULL);
    REFUSED(anert_buffer_create_like(NULL, &none, err));
    REFUSED(anert_buffer_create_like(buffer, NULL, err));
    REFUSED(anert_buffer_map(NULL, ANERT_READ, &view, err));
    REFUSED(anert_buffer_map(buffer, ANERT_READ, NULL, err));
    REFUSED(anert_buffer_unmap(NULL, err));
    REFUSED(anert_buffer_write(NULL, NULL, ANERT_F32, data, sizeof data, err));
    REFUSED(anert_buffer_write(buffer, NULL, ANERT_F32, NULL, sizeof data, err));
    REFUSED(anert_buffer_read(NULL, NULL, ANERT_F32, data, sizeof data, err));
    REFUSED(anert_buffer_read(buffer, NULL, ANERT_F32, NULL, sizeof data, err));
}

struct worker {
    pthread_t thread;
    int index, faults;
};

/* The models share their programs, and with them the memory for inner values. */
static void *work(void *argument)
{
    struct worker *worker = argument;
    struct anert_model *model = NULL;
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 50 == 0) {
            anert_model_destroy(model);
            worker->faults += anert_model_load(f.device, f.path, NULL, &model, NULL) != ANERT_OK;
        }
        float x[LENGTH], y[LENGTH] = {0};
        for (int i = 0; i < LENGTH; i++)
            x[i] = (float)((worker->index * 5 + round) % 16);
        worker->faults += anert_model_write(model, "x", ANERT_F32, x, sizeof x, NULL) ||
                          anert_model_run(model, NULL) ||
                          anert_model_read(model, "y", ANERT_F32, y, sizeof y, NULL) ||
                          y[round % LENGTH] != (LENGTH + 1) * x[0] + 1;
    }
    anert_model_destroy(model);
    return NULL;
}

static void threads_take_turns(void)
{
    uint64_t before = fixture_info(&f).dispatches;
    struct worker workers[THREADS] = {0};
    for (int i = 0; i < THREADS; i++) {
        workers[i].index = i;
        REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        REQUIRE(pthread_join(workers[i].thread, NULL) == 0);
        CHECK_INT(workers[i].faults, 0);
    }
    CHECK_INT(fixture_info(&f).dispatches - before, THREADS * ROUNDS);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    const char *backends[] = {argv[2], "cpu"};
    for (int i = 0; i < 2; i++) {
        fixture_open(&f, argv[1], (struct anert_device_options){.backend = backends[i]});
        struct anert_model *model = fixture_model(
            &f, "graph main(x: f16[1, 64]) {\n"
                "  kernel k { y = x + matmul(x, weight(\"w\", f16[64, 64], init=ones)) }\n"
                "  host h { y = y + 1 }\n"
                "  return y\n"
                "}");
        struct anert_buffer *buffer = fixture_buffer(&f, model, ANERT_INPUT, "x");
        null_devices_and_loads();
        null_models(buffer);
        null_arguments(model, buffer);
        null_buffers(buffer);
        threads_take_turns();
        anert_buffer_release(buffer);
        anert_model_destroy(model);
        anert_device_close(f.device);
    }
    return check_status();
}
