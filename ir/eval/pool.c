/* The pools. A window that meets no element has a maximum of -inf, at index 0, and a mean of 0. */
#include "ir/eval/family.h"
#include "ir/eval/window.h"

#include <math.h>

struct job {
    const struct ir_eval_call *call;
    struct ir_windows window;
};

/* What a window holds: its sum, or else its largest element and where the first such is. */
struct finding {
    double value;
    int64_t index;
};

static struct finding scan(const struct ir_window_axis *a, const float *channel,
                           const int64_t *place, bool sums)
{
    struct finding found = {sums ? 0 : -INFINITY, -1};
    struct ir_range planes = ir_window_taps(&a[0], place[0]),
                    rows = ir_window_taps(&a[1], place[1]),
                    columns = ir_window_taps(&a[2], place[2]);
    for (int64_t plane = planes.first; plane < planes.end; plane++) {
        for (int64_t row = rows.first; row < rows.end; row++) {
            int64_t line = ir_window_index(&a[0], place[0], plane) * a[1].image +
                           ir_window_index(&a[1], place[1], row);
            for (int64_t column = columns.first; column < columns.end; column++) {
                int64_t index = line * a[2].image + ir_window_index(&a[2], place[2], column);
                if (sums)
                    found.value += channel[index];
                else if (found.index < 0 || channel[index] > found.value || isnan(channel[index]))
                    found = (struct finding){channel[index], index};
            }
        }
    }
    return found;
}

static double result_at(const struct job *job, const float *channel, const int64_t *place)
{
    const struct ir_op *op = job->call->op;
    struct finding found = scan(job->window.at, channel, place, op->opcode == IR_AVG_POOL);
    if (op->opcode == IR_ARGMAX_POOL)
        return (double)ir_max(found.index, 0);
    for (int i = 0; op->opcode == IR_AVG_POOL && i < 3; i++)
        found.value /= (double)ir_max(
            1, ir_window_counted(&job->window.at[i], place[i], op->attrs->pool.count_pad));
    return found.value;
}

static void pool_channel(const void *user, int64_t index, int thread)
{
    (void)thread;
    const struct job *job = user;
    const struct ir_window_axis *a = job->window.at;
    const float *channel =
        ir_tensor_address(job->call->operands, index * a[0].image * a[1].image * a[2].image);
    int64_t at = index * a[0].places * a[1].places * a[2].places, place[3];
    for (place[0] = 0; place[0] < a[0].places; place[0]++)
        for (place[1] = 0; place[1] < a[1].places; place[1]++)
            for (place[2] = 0; place[2] < a[2].places; place[2]++)
                ir_wide_set(job->call->out, at++, result_at(job, channel, place));
}

bool ir_eval_pool(const struct ir_eval_call *call)
{
    struct job job = {call, ir_windows_of(call->op, &call->operands->type, NULL)};
    ir_eval_share(call, pool_channel, &job, ir_type_span(call->op->type, 0, 2));
    return true;
}
