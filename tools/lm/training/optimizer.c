#include "tools/lm/training/optimizer.h"

#include "ir/support/fp16.h"
#include "ir/support/integers.h"
#include "ir/support/pages.h"
#include "ir/support/random.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* Memory is the limit here, so the vectors that every processor has are wide enough. Our own arrays
 * are padded with zeros to whole cache lines. */
enum { LANES = 4, LINE = 16, RUN = 1 << 9, AHEAD = 1 << 9, CHUNK = 1 << 15, ARRAYS = 4 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));
typedef int32_t flags __attribute__((vector_size(sizeof(vector))));

static inline vector vector_sqrt(vector x)
{
#if defined(__x86_64__)
    return _mm_sqrt_ps(x);
#elif defined(__aarch64__)
    return vsqrtq_f32(x);
#else
    return (vector){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

static int64_t chunk_count(const struct parameter *parameter)
{
    return (parameter->count + CHUNK - 1) / CHUNK;
}

static int64_t chunk_end(const struct parameter *parameter, int64_t chunk)
{
    return ir_min((chunk + 1) * CHUNK, parameter->count);
}

/* Whole cache lines, and an odd number, or the same element of each array would share a set. */
static size_t array_floats(const struct parameter *parameter)
{
    return ((((size_t)parameter->count + 15) / 16 + 16) | 1) * 16;
}

bool parameter_init(struct parameter *parameter, const char *name, const struct ir_type *type,
                    struct ir_pool *pool)
{
    *parameter = (struct parameter){.count = ir_type_count(type), .pool = pool};
    size_t floats = array_floats(parameter);
    float *block = ir_pages_alloc(ARRAYS * floats * sizeof(float));
    parameter->squares = calloc((size_t)chunk_count(parameter), sizeof(double));
    parameter->tensor.values = block;
    if (!block || !parameter->squares) {
        parameter_fini(parameter);
        return false;
    }
    parameter->tensor =
        (struct trainer_tensor){name, *type, block, block + floats, block + 2 * floats};
    parameter->gradient = block + 3 * floats;
    return true;
}

void parameter_fini(struct parameter *parameter)
{
    free(parameter->tensor.values);
    free(parameter->squares);
}

struct randomizing {
    const struct parameter *parameter;
    uint64_t seed;
    double deviation;
};

static void randomize_chunk(const void *argument, int64_t chunk, int thread)
{
    (void)thread;
    const struct randomizing *job = argument;
    const struct trainer_tensor *tensor = &job->parameter->tensor;
    struct ir_random random = ir_random_start(job->seed + (uint64_t)chunk, tensor->name);
    for (int64_t i = chunk * CHUNK, end = chunk_end(job->parameter, chunk); i < end; i++)
        tensor->values[i] = (float)(ir_random_normal(&random) * job->deviation);
}

void parameter_randomize(struct parameter *parameter, uint64_t seed, double deviation)
{
    /* Scrambled first, or one seed's chunks would be the next seed's, shifted by one. */
    struct ir_random scrambler = ir_random_start(seed, "");
    struct randomizing job = {parameter, ir_random_bits(&scrambler), deviation};
    ir_pool_run(parameter->pool, randomize_chunk, &job, chunk_count(parameter));
}

/* Into the L2 cache. The processor's own fetching stops at the end of each page. */
#define FETCH(address) __builtin_prefetch(address, 0, 2)

/* Of whole lines, from `first` to at least `end`. */
static double sum_squares(const float *values, int64_t first, int64_t end)
{
    vector sums[LINE / LANES] = {0};
    for (int64_t i = first; i < end; i += LINE) {
        const vector *line = (const vector *)(values + i);
        sums[0] += line[0] * line[0];
        sums[1] += line[1] * line[1];
        sums[2] += line[2] * line[2];
        sums[3] += line[3] * line[3];
    }
    vector sum = sums[0] + sums[1] + sums[2] + sums[3];
    return (double)sum[0] + sum[1] + sum[2] + sum[3];
}

struct adding {
    const struct parameter *parameter;
    const float *gradient; /* NULL only measures. */
};

static void add_run(float *sum, const float *gradient, bool first, int64_t i, int64_t end)
{
    for (; i + LINE <= end; i += LINE) {
        FETCH(gradient + i + AHEAD);
        FETCH(sum + i + AHEAD);
        for (int64_t j = i; j < i + LINE; j += LANES) {
            vector g = *(const vector *)(gradient + j);
            if (!first)
                g += *(vector *)(sum + j);
            *(vector *)(sum + j) = g;
        }
    }
    for (; i < end; i++)
        sum[i] = first ? gradient[i] : sum[i] + gradient[i];
}

/* Measures each run as it goes, which saves a pass over memory. */
static void add_chunk(const void *argument, int64_t chunk, int thread)
{
    (void)thread;
    const struct adding *job = argument;
    const struct parameter *parameter = job->parameter;
    double squares = 0;
    for (int64_t i = chunk * CHUNK, end = chunk_end(parameter, chunk); i < end; i += RUN) {
        int64_t stop = ir_min(i + RUN, end);
        if (job->gradient)
            add_run(parameter->gradient, job->gradient, !parameter->has_gradient, i, stop);
        squares += sum_squares(parameter->gradient, i, stop);
    }
    parameter->squares[chunk] = squares;
}

void parameter_add_gradient(struct parameter *parameter, const float *gradient)
{
    struct adding job = {parameter, gradient};
    ir_pool_run(parameter->pool, add_chunk, &job, chunk_count(parameter));
    parameter->has_gradient = parameter->measured = true;
}

float *parameter_open_gradient(struct parameter *parameter)
{
    if (!parameter->has_gradient)
        memset(parameter->gradient, 0, (size_t)parameter->count * sizeof(float));
    parameter->has_gradient = true;
    parameter->measured = false;
    return parameter->gradient;
}

double parameter_gradient_squares(struct parameter *parameter)
{
    if (!parameter->has_gradient)
        parameter_open_gradient(parameter);
    if (!parameter->measured)
        parameter_add_gradient(parameter, NULL);
    double total = 0;
    for (int64_t chunk = 0; chunk < chunk_count(parameter); chunk++)
        total += parameter->squares[chunk];
    return total;
}

static char *port_element(const struct anert_view *port, int64_t index)
{
    return (char *)port->data + (size_t)(index / port->row_length) * port->row_stride_bytes +
           (size_t)(index % port->row_length) * ir_dtype_bytes((enum ir_dtype)port->dtype);
}

static void write_port(const struct anert_view *port, const float *values, int64_t first,
                       int64_t end)
{
    enum ir_storage storage = ir_storage_of((enum ir_dtype)port->dtype);
    while (first < end) {
        int64_t count = ir_min(end - first, port->row_length - first % port->row_length);
        ir_convert(storage, port_element(port, first), IR_STORE_F32, values + first, (size_t)count);
        first += count;
    }
}

struct updating {
    const struct parameter *parameter;
    const struct anert_view *port;
    float gradient_factor, kept, epsilon;
    float beta1, beta2, rest1, rest2; /* Each rest is 1 - beta, rounded once. */
    float step_size, root_correction;
    atomic_bool *out_of_range;
};

static void update_chunk(const void *argument, int64_t chunk, int thread)
{
    (void)thread;
    const struct updating job = *(const struct updating *)argument;
    const struct trainer_tensor tensor = job.parameter->tensor;
    const float *gradient = job.parameter->gradient;
    int64_t first = chunk * CHUNK, end = chunk_end(job.parameter, chunk);
    const char *copy = job.port ? port_element(job.port, first) : NULL;
    flags fit = {-1, -1, -1, -1};
    for (int64_t i = first; i < end; i += LANES) {
        if (i % LINE == 0) {
            FETCH(tensor.values + i + AHEAD);
            FETCH(tensor.first_moment + i + AHEAD);
            FETCH(tensor.second_moment + i + AHEAD);
            FETCH(gradient + i + AHEAD);
            if (copy)
                FETCH(copy + (size_t)(i - first) * sizeof(uint16_t));
        }
        vector *value = (vector *)(tensor.values + i);
        vector *mean = (vector *)(tensor.first_moment + i);
        vector *square = (vector *)(tensor.second_moment + i);
        vector g = *(const vector *)(gradient + i) * job.gradient_factor;
        vector m = *mean * job.beta1 + g * job.rest1;
        vector v = *square * job.beta2 + g * g * job.rest2;
        *value = *value * job.kept -
                 m * job.step_size / (vector_sqrt(v) * job.root_correction + job.epsilon);
        *mean = m;
        *square = v;
        fit &= *value * *value <= (float)(IR_F16_MAX * IR_F16_MAX);
    }
    if (!(fit[0] && fit[1] && fit[2] && fit[3]))
        *job.out_of_range = true;
    if (job.port)
        write_port(job.port, tensor.values, first, end);
}

bool parameter_update(struct parameter *parameter, const struct adamw_step *step,
                      const struct anert_view *port)
{
    const struct trainer_options *options = step->options;
    double decay = parameter->decays ? options->weight_decay : 0;
    double number = (double)step->number;
    atomic_bool out_of_range = false;
    struct updating job = {
        .parameter = parameter,
        .port = port,
        .gradient_factor = (float)step->gradient_factor,
        .kept = (float)(1 - step->learning_rate * decay),
        .epsilon = (float)options->epsilon,
        .beta1 = (float)options->beta1,
        .beta2 = (float)options->beta2,
        .rest1 = (float)(1 - options->beta1),
        .rest2 = (float)(1 - options->beta2),
        .step_size = (float)(step->learning_rate / (1 - pow(options->beta1, number))),
        .root_correction = (float)(1 / sqrt(1 - pow(options->beta2, number))),
        .out_of_range = &out_of_range,
    };
    ir_pool_run(parameter->pool, update_chunk, &job, chunk_count(parameter));
    return !out_of_range;
}
