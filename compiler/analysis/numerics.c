/* No fixed tolerance suits every graph: a right pass may move a value by an fp16 rounding, which
 * one graph damps and another magnifies. So the original is also run with noise of that size after
 * every op, and each element may differ by a small multiple of what the noise did to it. */
#include "compiler/analysis/numerics.h"

#include "ir/eval/eval.h"
#include "ir/eval/random.h"
#include "ir/support/fp16.h"

#include <inttypes.h>
#include <stdlib.h>

/* Runs come in pairs of opposite noise, so that one of them crosses any threshold that is near. In
 * the last pair all the elements of a value move together, as under a rounded scale. Noise never
 * lands on a number such as 0 or 1, as rounding does, so one more run rounds what kernels hold. */
enum { NOISY_RUNS = 6, FIRST_COHERENT_RUN = 4, ROUNDED_RUN = NOISY_RUNS };

static const double noise = 0x1p-10;
static const double gelu_noise = 5e-4; /* How far the tanh formula is from the exact gelu. */
static const double tiny = 0x1p-20;
static const double margin = 2;

struct ancestry {
    bool data;    /* A float input or weight. */
    bool epsilon; /* A tiny number that is added or chosen, as opposed to a scale. */
    bool scale;   /* A tiny or huge factor. */
};

struct trial {
    struct numerics *numerics;
    int run;
    size_t output_index;
    struct ancestry *ancestries; /* By op id. */
};

/* Weights are scaled so that a projection keeps the size of its input. */
static double deviation_of(const struct ir_op *op)
{
    if (op->opcode == IR_INPUT || op->type->rank < 2)
        return 1;
    return 1 / sqrt((double)ir_type_span(op->type, 1, op->type->rank));
}

/* Random numbers are the moments of no samples, and a sparse weight's mask has a count to keep. */
static void suit_compression(const struct ir_op *weight, struct ir_tensor *tensor)
{
    ir_for_each_use (use, weight) {
        const struct ir_op *user = use->user;
        if (user->opcode == IR_ERROR_FEEDBACK)
            memset(tensor->data, 0, ir_tensor_bytes(tensor));
        if (user->opcode != IR_SPARSE || use != &user->operands[0])
            continue;
        int64_t count = ir_tensor_count(tensor), marked = ir_operand(user, 1)->type->dims[0];
        for (int64_t i = 0, rest = 0; i < count; i++, rest %= count)
            ir_tensor_set(tensor, i, (rest += marked) >= count);
    }
}

struct ir_tensor *numerics_source(struct numerics *numerics, const struct ir_op *op,
                                  struct ir_error *err)
{
    bool is_input = op->opcode == IR_INPUT;
    const char *name = is_input ? op->attrs->input.name : op->attrs->weight.name;
    struct ir_map *by_name = is_input ? &numerics->inputs : &numerics->weights;
    struct ir_tensor *tensor = ir_map_get(by_name, name);
    if (tensor && ir_type_equal(&tensor->type, op->type))
        return tensor;
    if (tensor) {
        ir_error_set(err, "'%s' was %s, and is now %s", name, ir_spell_type(&tensor->type).text,
                     ir_spell_type(op->type).text);
        return NULL;
    }
    tensor = ir_arena_alloc(&numerics->arena, sizeof *tensor);
    name = ir_arena_strdup(&numerics->arena, name);
    if (!tensor || !name || !ir_vec_push(&numerics->sources, tensor) ||
        !ir_map_put(by_name, name, tensor)) {
        ir_error_set(err, "out of memory");
        return NULL;
    }
    if (!ir_tensor_create(tensor, op->type, ir_storage_of(op->type->dtype), err))
        return NULL;
    struct ir_random random = ir_random_start(2 * numerics->seed + is_input, name);
    ir_random_fill(&random, tensor, deviation_of(op));
    if (!is_input)
        suit_compression(op, tensor);
    return tensor;
}

static bool give_source(void *user, const struct ir_op *op, struct ir_tensor *out,
                        struct ir_error *err)
{
    const struct ir_tensor *tensor = numerics_source(((struct trial *)user)->numerics, op, err);
    if (tensor)
        *out = ir_tensor_share(tensor);
    return tensor != NULL;
}

static bool has_tiny_number(const struct ir_op *op)
{
    double number = op->opcode == IR_CLIP ? op->attrs->clip.min : 0;
    for (int i = 0; i < op->operand_count && !(number != 0 && fabs(number) < tiny); i++)
        if (!ir_is_splat(ir_operand(op, i), &number))
            number = 0;
    return number != 0 && fabs(number) < tiny;
}

static bool has_extreme_factor(const struct ir_op *op)
{
    double number;
    for (int i = 0; i < 2 && (op->opcode == IR_MUL || op->opcode == IR_DIV); i++)
        if (ir_is_splat(ir_operand(op, i), &number) && fabs(log2(fabs(number))) > 12)
            return true;
    return false;
}

static struct ancestry ancestry_of(const struct trial *trial, const struct ir_op *op)
{
    struct ancestry all = {op->opcode == IR_INPUT || op->opcode == IR_WEIGHT,
                           op->opcode != IR_MUL && op->opcode != IR_DIV && has_tiny_number(op),
                           has_extreme_factor(op)};
    for (int i = 0; i < op->operand_count; i++) {
        all.data |= trial->ancestries[ir_operand(op, i)->id].data;
        all.scale |= trial->ancestries[ir_operand(op, i)->id].scale;
        all.epsilon |= trial->ancestries[ir_operand(op, i)->id].epsilon;
    }
    return ir_dtype_is_float(op->type->dtype) ? all : (struct ancestry){0};
}

/* The compiler keeps a guard against zero, and an f32 value that a scale makes tiny throughout. */
static bool may_underflow(const struct ir_op *op, struct ancestry ancestry, const float *x,
                          int64_t count)
{
    if (op->type->dtype == IR_F16 || (op->operand_count && !ancestry.epsilon && !ancestry.scale))
        return true;
    if (has_tiny_number(op))
        return false;
    for (int64_t i = 0; i < count; i++)
        if (fabsf(x[i]) >= tiny)
            return true;
    return false;
}

/* Small whole numbers are counts, ids and masks, which fp16 holds exactly. The compiler keeps the
 * larger ones that come from integers. A quotient, a blend or a guarded value is whole by chance.
 */
static float largest_exact(const struct ir_op *op, struct ancestry ancestry)
{
    if (op->opcode == IR_RESIZE || ancestry.epsilon || op->opcode == IR_AVG_POOL ||
        op->opcode == IR_SDPA ||
        (ancestry.data && (op->opcode == IR_DIV || op->opcode == IR_REDUCE_MEAN)))
        return 0;
    return op->type->dtype == IR_F32 && !ancestry.data ? 0x1p24F : 2048;
}

static bool is_held_by_kernel(const struct ir_op *op)
{
    ir_for_each_use (use, op)
        if (use->user->region->kind == IR_REGION_KERNEL)
            return true;
    return op->region->kind == IR_REGION_KERNEL;
}

/* Rounds to fp16's digits, but not to its range. `least` is its step near 0, or 0 for none. */
static float rounded(float x, double least)
{
    int exponent;
    frexpf(x, &exponent);
    double step = ldexp(1, exponent - 11);
    if (fabsf(x) < least && least > 0x1p-24)
        return 0;
    step = least > 0 ? fmax(step, 0x1p-24) : step;
    return (float)(nearbyint(x / step) * step);
}

static bool add_noise(void *user, const struct ir_op *op, struct ir_tensor *value,
                      struct ir_error *err)
{
    const struct trial *trial = user;
    struct ancestry ancestry = trial->ancestries[op->id] = ancestry_of(trial, op);
    if (!ir_dtype_is_float(op->type->dtype) ||
        (op->opcode == IR_WEIGHT && op->type->dtype == IR_F16) ||
        (trial->run == ROUNDED_RUN ? !is_held_by_kernel(op)
                                   : ir_opcode_is(op->opcode, IR_OP_MOVES)))
        return true;
    struct ir_tensor noisy;
    if (!ir_tensor_create(&noisy, op->type, IR_STORE_F32, err))
        return false;
    float *x = noisy.data;
    int64_t count = ir_tensor_count(value);
    ir_tensor_read(value, 0, count, IR_STORE_F32, x);
    ir_tensor_release(value);
    *value = noisy;

    struct ir_random random = ir_random_start((uint64_t)op->id * NOISY_RUNS + trial->run / 2,
                                              trial->run > ROUNDED_RUN ? "extra" : "");
    double underflow = may_underflow(op, ancestry, x, count) ? trial->numerics->underflow : 0;
    double absolute = op->opcode == IR_GELU ? gelu_noise : underflow;
    if (op->opcode == IR_OUTPUT && ancestry.epsilon) /* No op is left for it to guard. */
        absolute = fmax(absolute, tiny);
    float exact_limit = largest_exact(op, ancestry);
    if (op->opcode == IR_HARD_SIGMOID ||
        op->opcode == IR_HARD_SWISH) { /* Its slope is rounded, and so is where it meets 0. */
        absolute = noise / 4;
        exact_limit = -1;
    }
    uint64_t bits = ir_random_bits(&random);
    for (int64_t i = 0; i < count; i++) {
        if (trial->run < FIRST_COHERENT_RUN || trial->run > ROUNDED_RUN)
            bits = i % 8 ? bits >> 8 : ir_random_bits(&random);
        if (fabsf(x[i]) <= exact_limit ? x[i] == (float)(int)x[i] : !isfinite(x[i]))
            continue;
        if (trial->run == ROUNDED_RUN) {
            x[i] = rounded(x[i], ancestry.epsilon ? 0 : underflow);
            continue;
        }
        /* Steps of one size would cancel exactly, so they range from 0.5 to 1.5 of it. */
        double step =
            (x[i] * noise + copysign(absolute, x[i])) * (0.5 + (double)(bits & 0xfe) / 254);
        x[i] += (float)((bits ^ (uint64_t)trial->run) & 1 ? step : -step);
        /* Past its bound, a log may give NaN, which a comparison would hide from the tolerance. */
        if (op->opcode == IR_CLIP)
            x[i] = (float)fmin(fmax(x[i], op->attrs->clip.min), op->attrs->clip.max);
    }
    return true;
}

static bool keep_output(void *user, const struct ir_op *op, const struct ir_tensor *operands,
                        const struct ir_tensor *value, struct ir_error *err)
{
    (void)operands;
    struct numerics *numerics = ((struct trial *)user)->numerics;
    if (op->opcode != IR_OUTPUT)
        return true;
    const char *name = ir_arena_strdup(&numerics->arena, op->attrs->output.name);
    if (!name || !ir_vec_push(&numerics->outputs, (struct numerics_output){.name = name}))
        return ir_fail_memory(err);
    struct numerics_output *output = &numerics->outputs.items[numerics->outputs.count - 1];
    enum ir_storage storage = op->type->dtype == IR_I32 ? IR_STORE_I32 : IR_STORE_F32;
    if (!ir_tensor_create(&output->value, op->type, storage, err) ||
        !ir_tensor_create(&output->tolerance, op->type, IR_STORE_F32, err))
        return false;
    ir_tensor_read(value, 0, ir_tensor_count(value), storage, output->value.data);
    memset(output->tolerance.data, 0, ir_tensor_bytes(&output->tolerance));
    return true;
}

/* An infinity stands for any number too large for fp16, since passes keep masks finite. */
static double distance(double value, double expected)
{
    if (value == expected || (isinf(expected) && value * copysign(1, expected) >= IR_F16_MAX))
        return 0;
    return isnan(value - expected) ? INFINITY : fabs(value - expected);
}

static bool widen_spread(void *user, const struct ir_op *op, const struct ir_tensor *operands,
                         const struct ir_tensor *value, struct ir_error *err)
{
    (void)operands, (void)err;
    struct trial *trial = user;
    if (op->opcode != IR_OUTPUT)
        return true;
    const struct numerics_output *output = &trial->numerics->outputs.items[trial->output_index++];
    float *spread = output->tolerance.data;
    for (int64_t i = 0, count = ir_tensor_count(value); i < count; i++) {
        double moved = distance(ir_tensor_get(value, i), ir_tensor_get(&output->value, i));
        spread[i] = fmaxf(spread[i], (float)moved);
    }
    return true;
}

/* Noise can cancel in one element by chance, so each is also allowed the mean of them all. */
static void spread_to_tolerance(struct numerics_output *output)
{
    float *spread = output->tolerance.data;
    int64_t count = ir_tensor_count(&output->value), finite_count = numerics_checked_count(output);
    double mean = 0;
    for (int64_t i = 0; i < count; i++)
        mean += isfinite(spread[i]) ? spread[i] / (double)finite_count : 0;
    bool is_float = ir_dtype_is_float(output->value.type.dtype);
    for (int64_t i = 0; i < count; i++) {
        double value = ir_tensor_get(&output->value, i);
        double rounding = is_float && isfinite(value) ? fabs(value) * noise : 0;
        spread[i] = (float)(margin * (spread[i] + mean + rounding));
    }
}

bool numerics_record(struct numerics *numerics, const struct ir_graph *graph, struct ir_error *err)
{
    struct trial trial = {.numerics = numerics};
    struct ir_evaluation evaluation = {
        .arithmetic.exact_ports = true,
        .source = give_source,
        .observe = keep_output,
        .user = &trial,
    };
    if (!ir_eval_graph(graph, &evaluation, err))
        return false;
    evaluation.observe = widen_spread;
    evaluation.alter = add_noise;
    struct ancestry *ancestries =
        ir_arena_array(&numerics->arena, graph->op_id_limit, sizeof *ancestries);
    if (!ancestries)
        return ir_fail_memory(err);
    for (int run = 0; run <= ROUNDED_RUN + numerics->extra_runs; run++) {
        trial = (struct trial){numerics, run, 0, ancestries};
        if (!ir_eval_graph(graph, &evaluation, err))
            return false;
    }
    for (size_t i = 0; i < numerics->outputs.count; i++)
        spread_to_tolerance(&numerics->outputs.items[i]);
    numerics->recorded = true;
    return true;
}

int64_t numerics_checked_count(const struct numerics_output *output)
{
    const float *tolerance = output->tolerance.data;
    int64_t checked = 0;
    for (int64_t i = 0, count = ir_tensor_count(&output->tolerance); i < count; i++)
        checked += isfinite(tolerance[i]) != 0;
    return checked;
}

bool numerics_check_output(const struct numerics_output *output, const struct ir_tensor *value,
                           struct ir_error *err)
{
    if (!ir_type_equal(&value->type, &output->value.type))
        return ir_fail(err, "output '%s' was %s, and is now %s", output->name,
                       ir_spell_type(&output->value.type).text, ir_spell_type(&value->type).text);
    const float *tolerance = output->tolerance.data;
    int64_t count = ir_tensor_count(value), wrong_count = 0, worst = 0;
    double worst_excess = 0;
    for (int64_t i = 0; i < count; i++) {
        double gap = distance(ir_tensor_get(value, i), ir_tensor_get(&output->value, i));
        if (gap <= tolerance[i])
            continue;
        wrong_count++;
        if (gap - tolerance[i] > worst_excess) {
            worst_excess = gap - tolerance[i];
            worst = i;
        }
    }
    return !wrong_count ||
           ir_fail(err,
                   "%" PRId64 " of the %" PRId64 " elements of '%s' differ; %s was %g and is now "
                   "%g, where rounding explains %.2g",
                   wrong_count, count, output->name, ir_spell_index(&value->type, worst).text,
                   ir_tensor_get(&output->value, worst), ir_tensor_get(value, worst),
                   tolerance[worst]);
}

static bool check_output(void *user, const struct ir_op *op, const struct ir_tensor *operands,
                         const struct ir_tensor *value, struct ir_error *err)
{
    (void)operands;
    struct trial *trial = user;
    if (op->opcode != IR_OUTPUT)
        return true;
    const struct numerics *numerics = trial->numerics;
    size_t index = trial->output_index++;
    if (index >= numerics->outputs.count ||
        strcmp(op->attrs->output.name, numerics->outputs.items[index].name) != 0)
        return ir_fail(err, "output '%s' is new, or has moved", op->attrs->output.name);
    return numerics_check_output(&numerics->outputs.items[index], value, err);
}

bool numerics_check_graph(struct numerics *numerics, const struct ir_graph *graph,
                          struct ir_error *err)
{
    struct trial trial = {.numerics = numerics};
    struct ir_evaluation evaluation = {
        .arithmetic.exact_ports = true,
        .source = give_source,
        .observe = check_output,
        .user = &trial,
    };
    if (!ir_eval_graph(graph, &evaluation, err))
        return false;
    return trial.output_index == numerics->outputs.count ||
           ir_fail(err, "output '%s' is gone", numerics->outputs.items[trial.output_index].name);
}

void numerics_begin(struct numerics *numerics, const struct ir_graph *graph, struct ir_diags *diags)
{
    struct ir_error err;
    if (!numerics_record(numerics, graph, &err)) {
        ir_report(diags, IR_WARNING, graph->loc, "cannot verify the numerics on seeded values: %s",
                  err.message);
        return;
    }
    const struct numerics_output *output = numerics->outputs.items;
    for (const struct ir_op *op = graph->outputs->first; op; op = op->next, output++)
        if (!numerics_checked_count(output))
            ir_report(diags, IR_WARNING, op->loc,
                      "cannot verify output '%s': on seeded values none of it is a stable number",
                      output->name);
}

bool numerics_after_pass(struct numerics *numerics, const struct pass_event *event,
                         struct ir_diags *diags)
{
    struct ir_error err;
    if (!numerics->recorded || !event->changed ||
        numerics_check_graph(numerics, event->graph, &err))
        return true;
    ir_report(diags, IR_ERROR, event->graph->loc, "pass '%s' changes a result: %s",
              event->pass->name, err.message);
    ir_report(diags, IR_NOTE, (struct ir_loc){0},
              "'--dump-before=%s --dump-after=%s' shows what it did", event->pass->name,
              event->pass->name);
    return false;
}

void numerics_fini(struct numerics *numerics)
{
    for (size_t i = 0; i < numerics->outputs.count; i++) {
        ir_tensor_release(&numerics->outputs.items[i].value);
        ir_tensor_release(&numerics->outputs.items[i].tolerance);
    }
    for (size_t i = 0; i < numerics->sources.count; i++)
        ir_tensor_release(numerics->sources.items[i]);
    free(numerics->outputs.items);
    free(numerics->sources.items);
    ir_map_fini(&numerics->inputs);
    ir_map_fini(&numerics->weights);
    ir_arena_fini(&numerics->arena);
    *numerics = (struct numerics){0};
}
