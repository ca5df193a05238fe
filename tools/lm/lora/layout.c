/* Packs a layer's matrices into one input. */
#include "tools/lm/lora/layout.h"

#include "ir/support/fp16.h"
#include "ir/support/integers.h"
#include "ir/support/text.h"

#include <stdio.h>

/* Returns the longest row that every matrix is a whole number of. */
static int64_t place_matrices(struct lora_layout *layout, const bool *targets)
{
    int64_t columns = 0;
    for (size_t p = 0; p < layout->model->projections.count; p++) {
        const struct lm_projection *sizes = &layout->model->projections.items[p];
        if (targets && !targets[p])
            continue;
        int64_t b = layout->count + layout->rank * sizes->inputs;
        layout->places[p] = (struct lora_place){.present = true, .a = layout->count, .b = b};
        layout->count = b + layout->rank * sizes->outputs;
        columns = ir_gcd(columns, ir_gcd(sizes->inputs, sizes->outputs));
    }
    return columns;
}

static const char *spell_targets(const struct lora_layout *layout, int64_t columns,
                                 struct ir_arena *arena)
{
    struct ir_text text = {0};
    for (size_t p = 0; p < layout->model->projections.count; p++) {
        if (layout->places[p].present)
            ir_text_printf(&text, "[\"%s\", %lld],", layout->model->projections.items[p].name,
                           (long long)(layout->places[p].a / columns));
    }
    const char *list = text.failed ? NULL : ir_arena_printf(arena, "[%s]", ir_text_string(&text));
    ir_text_fini(&text);
    return list;
}

static struct lm_param number_param(struct ir_arena *arena, const char *name, double value)
{
    return (struct lm_param){name, ir_arena_printf(arena, "%.17g", value)};
}

bool lora_layout_init(struct lora_layout *out, const struct lm_model *model, const bool *targets,
                      int64_t rank, double scale, struct ir_arena *arena, struct ir_error *err)
{
    if (rank < 1 || rank > LORA_RANK_LIMIT)
        return ir_fail(err, "a rank must be from 1 to %d, not %lld", LORA_RANK_LIMIT,
                       (long long)rank);
    *out = (struct lora_layout){.model = model, .rank = rank};
    out->places = ir_arena_array(arena, model->projections.count, sizeof *out->places);
    if (!out->places)
        return ir_fail_memory(err);
    int64_t columns = place_matrices(out, targets);
    if (!columns)
        return ir_fail(err, "an adapter needs at least one projection");
    int64_t rows = out->count / columns;
    const char *list = spell_targets(out, columns, arena);
    const struct lm_param params[LORA_PARAM_COUNT] = {
        number_param(arena, "ADAPTER_RANK", (double)rank),
        number_param(arena, "ADAPTER_SCALE", scale),
        number_param(arena, "ADAPTER_ROWS", (double)rows),
        number_param(arena, "ADAPTER_COLUMNS", (double)columns),
        {"ADAPTER_LAYER_PREFIX", model->family->layer_prefix},
        {"ADAPTER_TARGETS", list},
    };
    memcpy(out->params, params, sizeof params);
    return (list && !arena->failed) || ir_fail_memory(err);
}

struct lora_input_name lora_input_name(int64_t layer)
{
    struct lora_input_name name;
    snprintf(name.text, sizeof name.text, LORA_INPUT_PREFIX "%lld", (long long)layer);
    return name;
}

static double length_of(const float *values, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i];
    return sqrt(sum);
}

/* False if a product is beyond fp16. */
static bool multiply(float *out, const float *values, int64_t count, double factor)
{
    for (int64_t i = 0; i < count; i++) {
        double product = values[i] * factor;
        if (!(fabs(product) <= IR_F16_MAX))
            return false;
        out[i] = (float)product;
    }
    return true;
}

/* An update is a sum of products of a row a and a row b, and only the products matter. So a factor
 * can move between the two, and we choose the one that suits fp16. It gives both rows elements of
 * one size, which keeps them furthest from underflow; but it leaves a no longer than 1, so that
 * a.x cannot exceed the length of x. A power of two adds no rounding to a. */
static bool pack_rows(float *out_a, float *out_b, const float *a, const float *b,
                      const struct lm_projection *sizes, double scale)
{
    double a_length = length_of(a, sizes->inputs);
    double b_length = length_of(b, sizes->outputs) * fabs(scale);
    if (a_length == 0 || b_length == 0)
        return true;
    double even = sqrt(b_length / a_length * sqrt((double)sizes->inputs / (double)sizes->outputs));
    double factor = exp2(floor(log2(fmin(even, 1 / a_length))));
    return multiply(out_a, a, sizes->inputs, factor) &&
           multiply(out_b, b, sizes->outputs, scale / factor);
}

bool lora_pack(const struct lora_layout *layout, const struct lora_adapter *adapter, int64_t layer,
               double scale, float *out, struct ir_error *err)
{
    memset(out, 0, (size_t)layout->count * sizeof *out);
    for (size_t p = 0; p < layout->model->projections.count; p++) {
        const struct lm_projection *sizes = &layout->model->projections.items[p];
        const struct lora_update *update = lora_update_at(adapter, layer, p);
        for (int64_t r = 0; r < update->rank; r++) {
            int64_t a = r * sizes->inputs, b = r * sizes->outputs;
            if (!pack_rows(out + layout->places[p].a + a, out + layout->places[p].b + b,
                           update->a + a, update->b + b, sizes, update->scale * scale))
                return ir_fail(err, "at a scale of %g, the update of %s is beyond fp16's range",
                               update->scale * scale,
                               lora_module_name(layout->model, layer, p).text);
        }
    }
    return true;
}
