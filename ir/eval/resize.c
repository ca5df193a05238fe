#include "ir/eval/resize.h"

#include "ir/eval/family.h"

#include <math.h>
#include <stdlib.h>

enum { TASK_ELEMENTS = 1 << 14, LANES = 8 };

double ir_cubic_weight(double distance, double a)
{
    double d = fabs(distance);
    if (d <= 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

/* The scale is `to` over `from`. Dividing last keeps a place that is whole, or a half, exact. */
struct ratio {
    double to, from;
};

static struct ratio scale_of(const union ir_attrs *attrs, int axis, int64_t size)
{
    double given = axis ? attrs->resize.scale_w : attrs->resize.scale_h;
    return given != 0 ? (struct ratio){given, 1}
                      : (struct ratio){(double)attrs->resize.sizes.at[axis], (double)size};
}

/* Below 1 where the filter is widened against aliasing. */
static double squeeze_of(const union ir_attrs *attrs, struct ratio scale)
{
    return attrs->resize.antialias ? fmin(1, scale.to / scale.from) : 1;
}

static double source_of(int coordinates, struct ratio scale, double in, double out, double i)
{
    double centre = (i + 0.5) * scale.from / scale.to - 0.5;
    switch ((enum ir_coordinates)coordinates) {
    case IR_ALIGN_CORNERS:
        return out > 1 ? i * (in - 1) / (out - 1) : 0;
    case IR_ASYMMETRIC:
        return i * scale.from / scale.to;
    case IR_PYTORCH_HALF_PIXEL:
        return out > 1 ? centre : 0;
    case IR_HALF_PIXEL_SYMMETRIC:
        return centre + (in - out * scale.from / scale.to) / 2;
    case IR_HALF_PIXEL:
        break;
    }
    return centre;
}

/* Where in the operand result i is read. */
static double place_of(const union ir_attrs *attrs, int axis, int64_t size, int64_t i)
{
    return source_of(attrs->resize.coordinates, scale_of(attrs, axis, size), (double)size,
                     (double)attrs->resize.sizes.at[axis], (double)i) +
           (axis ? attrs->resize.offset_w : attrs->resize.offset_h);
}

/* The places are evenly spaced, so the first and the last stand for all. */
bool ir_resize_changes(const union ir_attrs *attrs, int axis, int64_t size)
{
    return attrs->resize.sizes.at[axis] != size ||
           squeeze_of(attrs, scale_of(attrs, axis, size)) != 1 ||
           place_of(attrs, axis, size, 0) != 0 ||
           place_of(attrs, axis, size, size - 1) != (double)(size - 1);
}

static double round_place(int rounding, double place)
{
    if (rounding == IR_ROUND_DOWN || rounding == IR_ROUND_HALF_UP)
        return floor(place + (rounding == IR_ROUND_HALF_UP ? 0.5 : 0));
    return ceil(place - (rounding == IR_ROUND_HALF_DOWN ? 0.5 : 0));
}

static int32_t clamp_index(double index, int64_t size)
{
    return (int32_t)fmax(0, fmin(index, (double)(size - 1)));
}

static void weigh(const union ir_attrs *attrs, double place, double squeeze, int64_t size,
                  const struct ir_taps *taps, int64_t i)
{
    int32_t *indices = taps->indices + i * taps->width;
    float *weights = taps->weights + i * taps->width;
    double first = floor(place) - (double)taps->width / 2 + 1, total = 0;
    for (int64_t k = 0; k < taps->width; k++) {
        double index = first + (double)k, distance = (index - place) * squeeze;
        double weight = attrs->resize.mode == IR_BILINEAR
                            ? fmax(0, 1 - fabs(distance))
                            : ir_cubic_weight(distance, attrs->resize.cubic_a);
        indices[k] = clamp_index(index, size);
        weights[k] = attrs->resize.exclude_outside && indices[k] != index ? 0 : (float)weight;
        total += weights[k];
    }
    for (int64_t k = 0; total != 0 && k < taps->width; k++)
        weights[k] = (float)(weights[k] / total);
}

bool ir_resize_taps(const union ir_attrs *attrs, int axis, int64_t size, struct ir_taps *out,
                    struct ir_error *err)
{
    int64_t count = attrs->resize.sizes.at[axis];
    double squeeze = squeeze_of(attrs, scale_of(attrs, axis, size));
    int mode = attrs->resize.mode;
    int64_t width =
        mode == IR_NEAREST ? 1 : 2 * (int64_t)ceil((mode == IR_BICUBIC ? 2 : 1) / squeeze);
    *out = (struct ir_taps){count, width, calloc((size_t)count, (size_t)width * sizeof(int32_t)),
                            calloc((size_t)count, (size_t)width * sizeof(float))};
    if (!out->indices || !out->weights) {
        ir_taps_fini(out);
        return ir_fail_memory(err);
    }
    for (int64_t i = 0; i < count; i++) {
        double place = place_of(attrs, axis, size, i);
        if (mode != IR_NEAREST) {
            weigh(attrs, place, squeeze, size, out, i);
            continue;
        }
        out->indices[i] = clamp_index(round_place(attrs->resize.rounding, place), size);
        out->weights[i] = 1;
    }
    return true;
}

void ir_taps_fini(struct ir_taps *taps)
{
    free(taps->indices);
    free(taps->weights);
    *taps = (struct ir_taps){0};
}

struct job {
    const float *from;
    float *to;
    struct ir_lines lines;
    const struct ir_taps *taps;
    int64_t lines_per_task;
};

/* Whole groups of LANES come first, so that they vectorise. */
static void add_scaled(float *restrict to, const float *restrict from, float weight, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            to[i + lane] += weight * from[i + lane];
    for (; i < count; i++)
        to[i] += weight * from[i];
}

static void mix_rows(float *to, const float *from, const struct ir_taps *taps, int64_t inner)
{
    for (int64_t i = 0; i < taps->count; i++, to += inner) {
        memset(to, 0, (size_t)inner * sizeof *to);
        for (int64_t k = i * taps->width; k < (i + 1) * taps->width; k++)
            if (taps->weights[k] != 0)
                add_scaled(to, from + taps->indices[k] * inner, taps->weights[k], inner);
    }
}

static inline __attribute__((always_inline)) void
mix_elements(float *to, const float *from, const struct ir_taps *taps, int64_t width)
{
    const int32_t *index = taps->indices;
    const float *weight = taps->weights;
    for (int64_t i = 0; i < taps->count; i++, index += width, weight += width) {
        float sum = weight[0] * from[index[0]];
        for (int64_t k = 1; k < width; k++)
            sum += weight[k] * from[index[k]];
        to[i] = sum;
    }
}

static void mix_lines(const void *user, int64_t index, int thread)
{
    (void)thread;
    const struct job *job = user;
    struct ir_lines l = job->lines;
    int64_t end = ir_min(l.outer, (index + 1) * job->lines_per_task);
    for (int64_t line = index * job->lines_per_task; line < end; line++) {
        const float *from = job->from + line * l.size * l.inner;
        float *to = job->to + line * job->taps->count * l.inner;
        if (l.inner > 1)
            mix_rows(to, from, job->taps, l.inner);
        else if (job->taps->width == 2)
            mix_elements(to, from, job->taps, 2);
        else
            mix_elements(to, from, job->taps, job->taps->width);
    }
}

/* Replaces the result so far. */
static bool mix(const struct ir_eval_call *call, int axis, const struct ir_taps *taps)
{
    struct ir_tensor x = {0}, mixed = {0};
    struct ir_type type = call->out->type;
    type.dims[axis] = taps->count;
    bool ok = ir_type_check(&type, call->err) &&
              ir_tensor_convert(call->out, IR_STORE_F32, &x, call->err) &&
              ir_eval_create_next(call, &type, IR_STORE_F32, &mixed);
    if (ok) {
        struct ir_lines l = ir_lines_along(&x.type, axis);
        struct job job = {x.data, mixed.data, l, taps,
                          ir_div_up(TASK_ELEMENTS, taps->count * l.inner)};
        ir_eval_share(call, mix_lines, &job, ir_div_up(l.outer, job.lines_per_task));
    }
    ir_tensor_release(&x);
    ir_tensor_release(call->out);
    *call->out = mixed;
    return ok;
}

/* Work along the width does not vectorise, so it is done on the fewer rows. */
bool ir_eval_resize(const struct ir_eval_call *call)
{
    int rows = call->op->type->rank - 2;
    bool grows = call->op->type->dims[rows] > call->operands->type.dims[rows], ok = true;
    *call->out = ir_tensor_share(call->operands);
    for (int pass = 0; ok && pass < 2; pass++) {
        int axis = grows ? 1 - pass : pass;
        int64_t size = call->out->type.dims[rows + axis];
        if (!ir_resize_changes(call->op->attrs, axis, size))
            continue;
        struct ir_taps taps;
        ok = ir_resize_taps(call->op->attrs, axis, size, &taps, call->err);
        if (ok)
            ok = taps.width == 1
                     ? ir_eval_take(call, call->out, rows + axis, taps.indices, taps.count)
                     : mix(call, rows + axis, &taps);
        ir_taps_fini(&taps);
    }
    return ok;
}
