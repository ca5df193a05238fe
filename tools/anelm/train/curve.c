#include "tools/anelm/train/curve.h"

#include "ir/support/file.h"
#include "tools/anelm/train/log.h"

#include <math.h>
#include <stdlib.h>

#define TRAINING_COLOR "#1f6fb2"
#define HELD_OUT_COLOR "#d1580f"

enum { WIDTH = 760, HEIGHT = 420, LEFT = 64, RIGHT = 730, TOP = 44, BOTTOM = 370 };
enum { BUCKETS = 600, TICKS = 6, MAX_MARKS = 60, BUCKETS_PER_SMOOTHING = 50 };

/* Neighbouring steps share a bucket, which is drawn as their mean. */
struct bucket {
    double step_sum, loss_sum, count;
};

struct series {
    struct bucket buckets[BUCKETS];
    int count;
};

struct axis {
    double low, high, tick;
};

struct chart {
    int64_t last_step;
    struct series training, held_out;
    struct axis x, y;
    struct ir_text svg;
};

static void add_point(struct series *series, int64_t step, int64_t last_step, double loss)
{
    if (!isfinite(loss) || step > last_step)
        return;
    double share = (double)(step - 1) / (double)last_step;
    struct bucket *bucket = &series->buckets[(int)fmin(share * BUCKETS, BUCKETS - 1)];
    bucket->step_sum += (double)step;
    bucket->loss_sum += loss;
    bucket->count++;
}

static void add_record(void *user, const json_t *record, size_t end)
{
    (void)end;
    struct chart *chart = user;
    int64_t step = log_step(record);
    add_point(&chart->training, step, chart->last_step, log_real(record, "loss"));
    add_point(&chart->held_out, step, chart->last_step, log_real(record, "eval_loss"));
}

/* Drops the empty buckets, and widens a range to hold the others. */
static void gather(struct series *series, double *low, double *high)
{
    for (int i = 0; i < BUCKETS; i++) {
        struct bucket bucket = series->buckets[i];
        if (!bucket.count)
            continue;
        series->buckets[series->count++] = bucket;
        *low = fmin(*low, bucket.loss_sum / bucket.count);
        *high = fmax(*high, bucket.loss_sum / bucket.count);
    }
}

/* 1, 2 or 5 times a power of ten. */
static double round_tick(double span)
{
    double rough = span / TICKS, power = pow(10, floor(log10(rough)));
    return power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
}

static void choose_axes(struct chart *chart)
{
    double low = INFINITY, high = -INFINITY;
    gather(&chart->training, &low, &high);
    gather(&chart->held_out, &low, &high);
    if (low > high)
        low = high = 0;
    high = fmax(high, low + 0.01 * fmax(fabs(low), 1));
    double tick = round_tick(high - low), steps = fmax((double)chart->last_step, 1);
    chart->y = (struct axis){floor(low / tick) * tick, ceil(high / tick) * tick, tick};
    chart->x = (struct axis){0, steps, fmax(round_tick(steps), 1)};
}

static double x_of(const struct chart *chart, double step)
{
    return LEFT + (RIGHT - LEFT) * step / chart->x.high;
}

static double y_of(const struct chart *chart, double loss)
{
    return BOTTOM - (BOTTOM - TOP) * (loss - chart->y.low) / (chart->y.high - chart->y.low);
}

static int tick_count(const struct axis *axis)
{
    return (int)((axis->high - axis->low) / axis->tick + 1e-6) + 1;
}

static void draw_axes(struct chart *chart)
{
    struct ir_text *svg = &chart->svg;
    for (int i = 0; i < tick_count(&chart->y); i++) {
        double loss = chart->y.low + i * chart->y.tick, y = y_of(chart, loss);
        ir_text_printf(svg, "<path d='M%d %.1fH%d' stroke='#e2e2e2'/>\n", LEFT, y, RIGHT);
        ir_text_printf(svg, "<text x='%d' y='%.1f' text-anchor='end'>%g</text>\n", LEFT - 8, y + 4,
                       loss);
    }
    for (int i = 0; i < tick_count(&chart->x); i++) {
        double step = i * chart->x.tick, x = x_of(chart, step);
        ir_text_printf(svg, "<path d='M%.1f %dv5' stroke='#777'/>\n", x, BOTTOM);
        ir_text_printf(svg, "<text x='%.1f' y='%d' text-anchor='middle'>%.0f</text>\n", x,
                       BOTTOM + 20, step);
    }
    ir_text_printf(svg, "<path d='M%d %dH%d' stroke='#777'/>\n", LEFT, BOTTOM, RIGHT);
    ir_text_printf(svg, "<text x='%d' y='%d' text-anchor='middle'>step</text>\n",
                   (LEFT + RIGHT) / 2, BOTTOM + 40);
    ir_text_printf(svg, "<text x='%d' y='26' font-size='15'>Loss, in nats per token</text>\n",
                   LEFT);
}

/* The mean of the buckets within `reach` of one. */
static struct bucket mean_around(const struct series *series, int index, int reach)
{
    struct bucket sum = {0};
    for (int i = index - reach; i <= index + reach; i++) {
        sum.step_sum += series->buckets[i].step_sum;
        sum.loss_sum += series->buckets[i].loss_sum;
        sum.count += series->buckets[i].count;
    }
    return (struct bucket){sum.step_sum / sum.count, sum.loss_sum / sum.count, 1};
}

static void draw_line(struct chart *chart, const struct series *series, int reach,
                      const char *color, const char *style)
{
    ir_text_printf(&chart->svg, "<polyline fill='none' stroke='%s' %s points='", color, style);
    for (int i = reach; i < series->count - reach; i++) {
        struct bucket point = mean_around(series, i, reach);
        ir_text_printf(&chart->svg, "%.1f,%.1f ", x_of(chart, point.step_sum),
                       y_of(chart, point.loss_sum));
    }
    ir_text_puts(&chart->svg, "'/>\n");
}

static void draw_series(struct chart *chart, const struct series *series, int reach,
                        const char *color, const char *label, int legend_x)
{
    if (!series->count)
        return;
    if (reach)
        draw_line(chart, series, 0, color, "stroke-opacity='0.3'");
    draw_line(chart, series, reach, color, "stroke-width='2' stroke-linejoin='round'");
    for (int i = 0; !reach && series->count <= MAX_MARKS && i < series->count; i++) {
        struct bucket point = mean_around(series, i, 0);
        ir_text_printf(&chart->svg, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n",
                       x_of(chart, point.step_sum), y_of(chart, point.loss_sum), color);
    }
    ir_text_printf(&chart->svg, "<path d='M%d 22h20' stroke='%s' stroke-width='2'/>\n", legend_x,
                   color);
    ir_text_printf(&chart->svg, "<text x='%d' y='26'>%s</text>\n", legend_x + 26, label);
}

static void draw(struct chart *chart)
{
    ir_text_printf(&chart->svg,
                   "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
                   "viewBox='0 0 %d %d' font-family='sans-serif' font-size='12' fill='#333'>\n"
                   "<rect width='100%%' height='100%%' fill='white'/>\n",
                   WIDTH, HEIGHT, WIDTH, HEIGHT);
    choose_axes(chart);
    draw_axes(chart);
    draw_series(chart, &chart->training, chart->training.count / BUCKETS_PER_SMOOTHING,
                TRAINING_COLOR, "training", RIGHT - 180);
    draw_series(chart, &chart->held_out, 0, HELD_OUT_COLOR, "held out", RIGHT - 80);
    ir_text_puts(&chart->svg, "</svg>\n");
}

bool curve_write(const char *path, const char *log_path, int64_t last_step, struct ir_error *err)
{
    struct chart *chart = calloc(1, sizeof *chart);
    if (!chart)
        return ir_fail_memory(err);
    chart->last_step = last_step;
    bool ok = log_read(log_path, add_record, chart, err);
    if (ok)
        draw(chart);
    ok = ok && (!chart->svg.failed || ir_fail_memory(err)) &&
         ir_file_write(path, chart->svg.bytes, chart->svg.length, err);
    ir_text_fini(&chart->svg);
    free(chart);
    return ok;
}
