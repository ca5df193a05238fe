#include "tools/anelm/trainer/optimizer.h"

#include "ir/eval/random.h"
#include "ir/support/pages.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* Memory is the limit here, so the vectors that every processor has are wide enough. Our own arrays
 * are padded with zeros to whole vectors. */
enum { LANES = 4, CHUNK = 1 << 15, SUM_RUN = 1 << 9, ARRAYS = 4 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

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

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t chunk_count(const struct parameter *parameter)
{
    return (parameter->count + CHUNK - 1) / CHUNK;
}

static int64_t chunk_end(const struct parameter *parameter, int64_t chunk)
{
    return smaller((chunk + 1) * CHUNK, parameter->count);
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
    ir_pages_free(parameter->tensor.values, ARRAYS * array_floats(parameter) * sizeof(float));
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

static void measure_chunk(const void *argument, int64_t chunk, int thread)
{
    (void)thread;
    const struct parameter *parameter = argument;
    double total = 0;
    for (int64_t i = chunk * CHUNK, end = chunk_end(parameter, chunk); i < end;) {
        vector sum = {0};
        for (int64_t stop = smaller(i + SUM_RUN, end); i < stop; i += LANES) {
            vector g = *(const vector *)(parameter->gradient + i);
            sum += g * g;
        }
        total += (double)sum[0] + sum[1] + sum[2] + sum[3];
    }
    parameter->squares[chunk] = total;
}

struct adding {
    const struct parameter *parameter;
    const float *gradient;
};

static void add_chunk(const void *argument, int64_t chunk, int thread)
{
    const struct adding *job = argument;
    float *sum = job->parameter->gradient;
    int64_t i = chunk * CHUNK, end = chunk_end(job->parameter, chunk);
    if (job->parameter->has_gradient) {
        for (; i + LANES <= end; i += LANES)
            *(vector *)(sum + i) += *(const vector *)(job->gradient + i);
        for (; i < end; i++)
            sum[i] += job->gradient[i];
    } else {
        memcpy(sum + i, job->gradient + i, (size_t)(end - i) * sizeof(float));
    }
    measure_chunk(job->parameter, chunk, thread); /* Now, which saves a pass over memory. */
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
        ir_pool_run(parameter->pool, measure_chunk, parameter, chunk_count(parameter));
    parameter->measured = true;
    double total = 0;
    for (int64_t chunk = 0; chunk < chunk_count(parameter); chunk++)
        total += parameter->squares[chunk];
    return total;
}

static void write_port(const struct anert_view *port, const float *values, int64_t first,
                       int64_t end)
{
    enum ir_storage storage = ir_storage_of((enum ir_dtype)port->dtype);
    while (first < end) {
        int64_t row = first / port->row_length, column = first % port->row_length;
        int64_t count = smaller(end - first, port->row_length - column);
        char *to = (char *)port->data + (size_t)row * port->row_stride_bytes +
                   (size_t)column * ir_storage_bytes(storage);
        ir_convert(storage, to, IR_STORE_F32, values + first, (size_t)count);
        first += count;
    }
}

struct updating {
    const struct parameter *parameter;
    const struct anert_view *port;
    float gradient_factor, kept, epsilon;
    float beta1, beta2, rest1, rest2; /* Each rest is 1 - beta, rounded once. */
    float step_size, root_correction;
};

static void update_chunk(const void *argument, int64_t chunk, int thread)
{
    (void)thread;
    const struct updating job = *(const struct updating *)argument;
    const struct trainer_tensor tensor = job.parameter->tensor;
    const float *gradient = job.parameter->gradient;
    int64_t first = chunk * CHUNK, end = chunk_end(job.parameter, chunk);
    for (int64_t i = first; i < end; i += LANES) {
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
    }
    if (job.port)
        write_port(job.port, tensor.values, first, end);
}

void parameter_update(struct parameter *parameter, const struct adamw_step *step,
                      const struct anert_view *port)
{
    const struct trainer_options *options = step->options;
    double decay = parameter->decays ? options->weight_decay : 0;
    double number = (double)step->number;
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
    };
    ir_pool_run(parameter->pool, update_chunk, &job, chunk_count(parameter));
}
