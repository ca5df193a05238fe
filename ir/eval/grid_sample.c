/* grid_sample, as PyTorch and ONNX define it. */
#include "ir/eval/family.h"
#include "ir/eval/resize.h"

#include <math.h>

enum { TASK_POINTS = 64, MAX_TAPS = 4 * 4 * 4 };

/* The elements of a channel that one point mixes. */
struct taps {
    int count;
    int64_t index[MAX_TAPS];
    float weight[MAX_TAPS];
};

/* Brings a place inside an axis, as the padding says. Padding with zeros leaves it. */
static double bring_inside(const union ir_attrs *attrs, double place, double size)
{
    if (attrs->grid_sample.padding == IR_GRID_ZEROS)
        return place;
    if (attrs->grid_sample.padding == IR_GRID_REFLECTION) {
        double low = attrs->grid_sample.align_corners ? 0 : -0.5, span = size - 1 - 2 * low;
        double along = span > 0 ? fmod(fabs(place - low), 2 * span) : 0;
        place = low + (along > span ? 2 * span - along : along);
    }
    return fmin(fmax(place, 0), size - 1);
}

/* Crosses the taps so far with those of the next axis. */
static void add_axis(const union ir_attrs *attrs, double coordinate, int64_t size,
                     struct taps *taps)
{
    int mode = attrs->grid_sample.mode;
    double n = (double)size;
    double place = attrs->grid_sample.align_corners ? (coordinate + 1) / 2 * (n - 1)
                                                    : ((coordinate + 1) * n - 1) / 2;
    if (mode != IR_BICUBIC)
        place = bring_inside(attrs, place, n);
    int width = mode == IR_NEAREST ? 1 : mode == IR_BILINEAR ? 2 : 4;
    double first = mode == IR_NEAREST ? rint(place) : floor(place) - (mode == IR_BICUBIC);

    struct taps crossed;
    crossed.count = 0;
    for (int k = 0; k < width; k++) {
        double index = first + k, weight = 1;
        if (mode == IR_BILINEAR)
            weight = 1 - fabs(index - place);
        if (mode == IR_BICUBIC) {
            weight = ir_cubic_weight(index - place, -0.75);
            index = bring_inside(attrs, index, n);
        }
        for (int i = 0; index >= 0 && index < n && i < taps->count; i++) {
            crossed.index[crossed.count] = taps->index[i] * size + (int64_t)index;
            crossed.weight[crossed.count++] = (float)(taps->weight[i] * weight);
        }
    }
    for (taps->count = 0; taps->count < crossed.count; taps->count++) {
        taps->index[taps->count] = crossed.index[taps->count];
        taps->weight[taps->count] = crossed.weight[taps->count];
    }
}

static inline __attribute__((always_inline)) float mix(const float *channel,
                                                       const struct taps *taps, int count)
{
    float sum = 0;
    for (int k = 0; k < count; k++)
        sum += taps->weight[k] * channel[taps->index[k]];
    return sum;
}

/* A task is some points of one image. It takes a channel at a time, which then stays in the cache.
 */
static void sample_points(const void *job, int64_t task, int thread)
{
    (void)thread;
    const struct ir_eval_call *call = job;
    const struct ir_type *x = &call->operands[0].type;
    int axes = x->rank - 2;
    int64_t area = ir_type_span(x, 2, x->rank), points = ir_type_span(call->op->type, 2, x->rank);
    int64_t tasks = ir_div_up(points, TASK_POINTS), image = task / tasks;
    int64_t first = task % tasks * TASK_POINTS, count = ir_min(TASK_POINTS, points - first);
    const float *point = ir_tensor_address(&call->operands[1], (image * points + first) * axes);
    struct taps taps[TASK_POINTS];
    for (int64_t i = 0; i < count; i++, point += axes) {
        taps[i].count = 1;
        taps[i].index[0] = 0;
        taps[i].weight[0] = 1;
        for (int axis = 0; axis < axes; axis++)
            add_axis(call->op->attrs, point[axes - 1 - axis], x->dims[2 + axis], &taps[i]);
    }
    const float *channel = ir_tensor_address(&call->operands[0], image * x->dims[1] * area);
    float *out = ir_tensor_address(call->out, image * x->dims[1] * points + first);
    for (int64_t c = 0; c < x->dims[1]; c++, channel += area, out += points)
        for (int64_t i = 0; i < count; i++)
            out[i] = taps[i].count == 4 ? mix(channel, &taps[i], 4)
                                        : mix(channel, &taps[i], taps[i].count);
}

bool ir_eval_grid_sample(const struct ir_eval_call *call)
{
    const struct ir_type *type = call->op->type;
    int64_t tasks = ir_div_up(ir_type_span(type, 2, type->rank), TASK_POINTS);
    ir_eval_share(call, sample_points, call, type->dims[0] * tasks);
    return true;
}
