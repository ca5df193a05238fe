/* For tests of the runtime's API: a device, and models compiled from GIR strings. Whatever fails
 * where a test does not look for it ends the test. */
#ifndef TESTSUITE_SUPPORT_FIXTURE_H
#define TESTSUITE_SUPPORT_FIXTURE_H

#include "runtime/anert.h"
#include "testsuite/support/check.h"

struct fixture {
    const char *folder;
    struct anert_device *device;
    struct anert_error err;
    struct anert_error last_warning;
    int warning_count;
    char path[4096]; /* Of the latest MIL file. */
    int compile_count;
};

/* A list of floats, as two arguments. */
#define FLOATS(...) (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float)

/* Takes a call whose last argument is `&(f)->err`. */
#define MUST(f, call) fixture_must(CHECK_PLACE(#call), f, call)
void fixture_must(struct check_place place, const struct fixture *f, enum anert_status status);

/* The fixture must not move. Compiled files go into `folder`. */
void fixture_open(struct fixture *f, const char *folder, struct anert_device_options options);

/* Returns `f->path`. `weight_inputs` is a pattern, or NULL. */
const char *fixture_compile(struct fixture *f, const char *gir, const char *weight_inputs);
struct anert_model *fixture_load(struct fixture *f, const char *path);

static inline struct anert_model *fixture_model(struct fixture *f, const char *gir)
{
    return fixture_load(f, fixture_compile(f, gir, NULL));
}

/* These repeat the values until they fill the tensor, and compare exactly. */
void fixture_write(struct fixture *f, struct anert_model *model, const char *input,
                   const float *values, size_t count);
#define CHECK_OUTPUT(f, model, output, ...) \
    fixture_expect(CHECK_PLACE(#output), f, model, output, FLOATS(__VA_ARGS__))
bool fixture_expect(struct check_place place, struct fixture *f, struct anert_model *model,
                    const char *output, const float *values, size_t count);

void fixture_run(struct fixture *f, struct anert_model *model);

/* The caller releases it. */
struct anert_buffer *fixture_buffer(struct fixture *f, struct anert_model *model,
                                    enum anert_side side, const char *name);

/* Replaces a square weight by a multiple of the identity. */
enum anert_status fixture_swap(struct fixture *f, struct anert_model *model, const char *weight,
                               int size, float factor, enum anert_swap way,
                               enum anert_swap *out_way);

static inline struct anert_device_info fixture_info(const struct fixture *f)
{
    return anert_device_get_info(f->device);
}

#endif
