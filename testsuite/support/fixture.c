#include "testsuite/support/fixture.h"

#include "compiler/anec.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fixture_must(struct check_place place, const struct fixture *f, enum anert_status status)
{
    if (status == ANERT_OK)
        return;
    fprintf(stderr, "status %d: %s\n", status, f->err.message);
    check_abandon(place);
}

static void note_warning(void *user, const char *message)
{
    struct fixture *f = user;
    snprintf(f->last_warning.message, sizeof f->last_warning.message, "%s", message);
    f->warning_count++;
}

void fixture_open(struct fixture *f, const char *folder, struct anert_device_options options)
{
    *f = (struct fixture){.folder = folder};
    options.warn = note_warning;
    options.user = f;
    MUST(f, anert_device_open(&options, &f->device, &f->err));
}

static void print_diagnostic(void *user, const struct anec_diagnostic *diagnostic)
{
    (void)user;
    fputs(diagnostic->text, stderr);
}

const char *fixture_compile(struct fixture *f, const char *gir, const char *weight_inputs)
{
    snprintf(f->path, sizeof f->path, "%s/model%d.mil", f->folder, f->compile_count++);
    struct anec_compiler *compiler = anec_create(print_diagnostic, NULL);
    REQUIRE(compiler);
    REQUIRE(!weight_inputs || anec_set(compiler, ANEC_WEIGHT_INPUTS, weight_inputs));
    REQUIRE(anec_compile_text(compiler, "test.gir", gir, strlen(gir), f->path));
    anec_destroy(compiler);
    return f->path;
}

struct anert_model *fixture_load(struct fixture *f, const char *path)
{
    struct anert_model *model;
    MUST(f, anert_model_load(f->device, path, NULL, &model, &f->err));
    return model;
}

static size_t element_count(const struct anert_model *model, enum anert_side side, const char *name)
{
    const struct anert_tensor *tensor;
    size_t index = 0;
    while ((tensor = anert_model_tensor(model, side, index)) && strcmp(tensor->name, name) != 0)
        index++;
    REQUIRE(tensor);
    size_t count = 1;
    for (int axis = 0; axis < tensor->type.rank; axis++)
        count *= (size_t)tensor->type.dims[axis];
    return count;
}

void fixture_write(struct fixture *f, struct anert_model *model, const char *input,
                   const float *values, size_t count)
{
    size_t size = element_count(model, ANERT_INPUT, input);
    float *data = calloc(size, sizeof *data);
    REQUIRE(data);
    for (size_t i = 0; i < size; i++)
        data[i] = values[i % count];
    MUST(f, anert_model_write(model, input, ANERT_F32, data, size * sizeof *data, &f->err));
    free(data);
}

bool fixture_expect(struct check_place place, struct fixture *f, struct anert_model *model,
                    const char *output, const float *values, size_t count)
{
    size_t size = element_count(model, ANERT_OUTPUT, output);
    float *data = calloc(size, sizeof *data);
    REQUIRE(data);
    MUST(f, anert_model_read(model, output, ANERT_F32, data, size * sizeof *data, &f->err));
    bool same = true;
    for (size_t i = 0; same && i < size; i++)
        same = check_near(place, data[i], values[i % count], 0);
    free(data);
    return same;
}

void fixture_run(struct fixture *f, struct anert_model *model)
{
    MUST(f, anert_model_run(model, &f->err));
}

struct anert_buffer *fixture_buffer(struct fixture *f, struct anert_model *model,
                                    enum anert_side side, const char *name)
{
    struct anert_buffer *buffer;
    MUST(f, anert_model_buffer(model, side, name, &buffer, &f->err));
    return buffer;
}

enum anert_status fixture_swap(struct fixture *f, struct anert_model *model, const char *weight,
                               int size, float factor, enum anert_swap way,
                               enum anert_swap *out_way)
{
    float *values = calloc((size_t)size * (size_t)size, sizeof *values);
    REQUIRE(values);
    for (int i = 0; i < size; i++)
        values[i * size + i] = factor;
    struct anert_weight tensor = {weight, {ANERT_F32, 2, {size, size}}, values};
    struct anert_weights weights = {.tensors = &tensor, .count = 1};
    enum anert_status status = anert_model_set_weights(model, &weights, way, out_way, &f->err);
    free(values);
    return status;
}
