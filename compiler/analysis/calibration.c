#include "compiler/analysis/calibration.h"

#include "ir/eval/eval.h"
#include "ir/eval/moments.h"
#include "ir/weights/derive.h"
#include "passes/compress/reader.h"

#include <inttypes.h>
#include <stdlib.h>

enum { CHUNK_SAMPLES = 256 };

struct run {
    const struct pass_compression *compression;
    const struct ir_checkpoint *samples;
    struct statistics *statistics;
    int64_t sample;
};

static bool takes_samples(const struct ir_op *op)
{
    return op->opcode == IR_INPUT && !op->attrs->input.state;
}

/* 0 if the array is not a stack of such tensors. */
static int64_t count_of(const struct ir_array *array, const struct ir_type *type)
{
    int64_t count = ir_array_count(array) / ir_type_count(type);
    struct ir_array one = *array;
    if (count < 1 || (count > 1 && (array->rank == 0 || array->dims[0] % count)))
        return 0;
    one.dims[0] /= count;
    return ir_array_fits(&one, type) ? count : 0;
}

bool calibration_count(const struct ir_graph *graph, const struct ir_checkpoint *samples,
                       int64_t *out_count, struct ir_error *err)
{
    const char *first = NULL;
    *out_count = 0;
    ir_for_each_op (op, graph->sources) {
        if (!takes_samples(op))
            continue;
        const char *name = op->attrs->input.name;
        const struct ir_named_array *given = ir_checkpoint_find(samples, name);
        if (!given)
            return ir_fail(err, "there are no samples of input '%s' (%s)", name,
                           ir_spell_type(op->type).text);
        int64_t count = count_of(&given->array, op->type);
        if (given->array.storage == IR_STORE_UNKNOWN)
            return ir_fail(err, "the samples of input '%s' have dtype %s", name, given->dtype);
        if (!count)
            return ir_fail(err,
                           "input '%s' is %s, but its samples have the shape %s; stack them on a "
                           "new first axis",
                           name, ir_spell_type(op->type).text,
                           ir_spell_list(given->array.dims, given->array.rank).text);
        if (first && count != *out_count)
            return ir_fail(err, "input '%s' has %" PRId64 " samples, but '%s' has %" PRId64, first,
                           *out_count, name, count);
        first = name;
        *out_count = count;
    }
    return first || ir_fail(err, "the model has no inputs to take samples");
}

static bool give_source(void *user, const struct ir_op *op, struct ir_tensor *out,
                        struct ir_error *err)
{
    const struct run *run = user;
    if (op->opcode == IR_WEIGHT)
        return ir_weight_load(op, run->compression->weights, out, err);
    enum ir_dtype dtype = ir_dtype_is_float(op->type->dtype) ? IR_F32 : op->type->dtype;
    int64_t count = ir_type_count(op->type);
    if (!ir_tensor_create(out, op->type, ir_storage_of(dtype), err))
        return false;
    memset(out->data, 0, ir_tensor_bytes(out));
    return !takes_samples(op) ||
           ir_array_read(&ir_checkpoint_find(run->samples, op->attrs->input.name)->array,
                         run->sample * count, count, out->storage, out->data, err) ||
           ir_fail_in(err, "input '%s'", op->attrs->input.name);
}

/* What a weight's columns meet: x as [outer, channels, height, width], seen through windows. */
struct patches {
    const float *x;
    int64_t outer, channels, size[2];
    int64_t taps[2], places[2], strides[2], dilations[2], pad[2];
};

static struct patches patches_of(const struct ir_op *op, const struct ir_tensor *x, int axis)
{
    const struct ir_type *type = &x->type, *w = ir_operand(op, 1)->type;
    int64_t inner = ir_type_span(type, axis + 1, type->rank);
    struct patches p = {x->data,          ir_type_span(type, 0, axis),
                        type->dims[axis], {1, inner},
                        {1, 1},           {1, inner},
                        .strides = {1, 1}};
    for (int i = 0; op->opcode == IR_CONV && i < 2; i++) {
        p.size[i] = type->dims[2 + i];
        p.taps[i] = w->rank > 2 ? w->dims[2 + i] : 1;
        p.places[i] = op->type->dims[2 + i];
        p.strides[i] = op->attrs->conv.strides.at[i];
        p.dilations[i] = op->attrs->conv.dilations.at[i];
        p.pad[i] = op->attrs->conv.pad.at[2 * (ptrdiff_t)i];
    }
    return p;
}

static void read_patch(const struct patches *p, int64_t index, float *out, int64_t stride)
{
    int64_t top = index / p->places[1] % p->places[0] * p->strides[0] - p->pad[0];
    int64_t left = index % p->places[1] * p->strides[1] - p->pad[1];
    int64_t area = p->size[0] * p->size[1];
    const float *plane = p->x + index / (p->places[0] * p->places[1]) * p->channels * area;
    for (int64_t channel = 0; channel < p->channels; channel++, plane += area) {
        for (int64_t i = 0, y = top; i < p->taps[0]; i++, y += p->dilations[0]) {
            for (int64_t j = 0, x = left; j < p->taps[1];
                 j++, x += p->dilations[1], out += stride) {
                bool inside = y >= 0 && y < p->size[0] && x >= 0 && x < p->size[1];
                *out = inside ? plane[y * p->size[1] + x] : 0;
            }
        }
    }
}

static bool add_patches(struct run *run, const char *name, const struct patches *p,
                        struct ir_error *err)
{
    int64_t columns = p->channels * p->taps[0] * p->taps[1];
    int64_t count = p->outer * p->places[0] * p->places[1];
    struct ir_type type = ir_moments_type(columns);
    const struct ir_named_array *earlier = statistics_find(run->statistics, name);
    if (earlier && !ir_array_fits(&earlier->array, &type))
        return true;
    float *chunk = malloc((size_t)(columns * CHUNK_SAMPLES) * sizeof *chunk);
    bool ok = chunk || ir_fail_memory(err);
    for (int64_t first = 0; ok && first < count; first += CHUNK_SAMPLES) {
        int64_t size = ir_min(CHUNK_SAMPLES, count - first);
        for (int64_t i = 0; i < size; i++)
            read_patch(p, first + i, chunk + i, size);
        ok = statistics_add(run->statistics, &name, 1, chunk, columns, size, err);
    }
    free(chunk);
    return ok;
}

/* Whether the columns of a weight, as it is compressed, come in the order of its reader's patches.
 */
static bool columns_agree(const struct ir_op *operand, const struct ir_op *value, int axis,
                          const struct compress_reader *reader, const struct patches *p)
{
    int64_t columns = p->channels * p->taps[0] * p->taps[1];
    int long_axes = 0;
    for (int i = 0; i < value->type->rank; i++)
        long_axes += i != axis && value->type->dims[i] > 1;
    bool is_turned = axis > 1 || reader->channel_axis != axis;
    for (const struct ir_op *op = operand; op != value; op = ir_operand(op, 0))
        is_turned |= op->opcode == IR_TRANSPOSE;
    return columns * value->type->dims[axis] == ir_type_count(value->type) &&
           (long_axes == 1 || !is_turned);
}

static bool observe_operand(struct run *run, const struct ir_op *op, int operand,
                            const struct ir_tensor *other, struct ir_error *err)
{
    int axis;
    struct compress_reader reader;
    const struct ir_op *value = compress_candidate(op, operand, &axis);
    const char *name = value ? compress_name_of(value) : NULL;
    const struct compress_rule *rule = name ? compress_rule_for(run->compression, name) : NULL;
    if (!rule || ir_encodings[rule->form].grouping != IR_GROUPING_PALETTE ||
        !compress_reader_of(op, operand, &reader) || reader.input_axis == COMPRESS_NO_AXIS)
        return true;
    struct ir_tensor x;
    if (!ir_tensor_convert(other, IR_STORE_F32, &x, err))
        return false;
    struct patches patches = patches_of(op, &x, reader.x_axis);
    bool ok = !columns_agree(ir_operand(op, operand), value, axis, &reader, &patches) ||
              add_patches(run, name, &patches, err);
    ir_tensor_release(&x);
    return ok;
}

static bool observe(void *user, const struct ir_op *op, const struct ir_tensor *operands,
                    const struct ir_tensor *value, struct ir_error *err)
{
    (void)value;
    bool multiplies = op->opcode == IR_CONV || op->opcode == IR_LINEAR || op->opcode == IR_MATMUL;
    for (int i = 0; multiplies && ir_region_is_program(op->region) && i < 2; i++)
        if (!observe_operand(user, op, i, &operands[!i], err))
            return false;
    return true;
}

bool calibration_run(const struct ir_graph *graph, const struct pass_compression *compression,
                     const struct ir_checkpoint *samples, struct statistics *statistics,
                     struct ir_error *err)
{
    struct run run = {compression, samples, .statistics = statistics};
    struct ir_evaluation evaluation = {.source = give_source, .observe = observe, .user = &run};
    int64_t count;
    if (!calibration_count(graph, samples, &count, err))
        return false;
    for (; run.sample < count; run.sample++)
        if (!ir_eval_graph(graph, &evaluation, err))
            return ir_fail_in(err, "sample %" PRId64, run.sample);
    return true;
}
