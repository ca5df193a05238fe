#include "compiler/output/weights.h"

#include "ir/format/fp16_loss.h"
#include "ir/limits.h"
#include "ir/support/vec.h"

#include <stdlib.h>

enum {
    MAX_REPORTED = 8,
    MAX_MOVES = 8,
    MAX_LISTED = 64,
    MAX_COMPARISONS = 1 << 22,
    PAGE_OUT_BYTES = 16 << 20
};

struct review {
    const struct output_options *options;
    IR_VEC(const struct ir_op *) weights; /* Each name once. */
    IR_VEC(const struct ir_named_array *) unused;
    bool any_used;
};

static const char *name_of(const struct ir_op *weight)
{
    return weight->attrs->weight.name;
}

enum ir_weight_origin output_weight_origin(const struct output_options *options,
                                           const struct ir_op *weight)
{
    if (options->weights && ir_checkpoint_find(options->weights, name_of(weight)))
        return IR_WEIGHT_FROM_CHECKPOINT;
    return weight->attrs->weight.init == IR_INIT_NONE ? IR_WEIGHT_UNBOUND : IR_WEIGHT_FROM_INIT;
}

static bool needs_checkpoint(const struct output_options *options, const struct ir_op *weight)
{
    enum ir_weight_origin origin = output_weight_origin(options, weight);
    return origin == IR_WEIGHT_FROM_CHECKPOINT ||
           (origin == IR_WEIGHT_UNBOUND && !options->partial_weights);
}

static bool check_graph(const struct ir_graph *graph, const struct output_options *options)
{
    int reported = 0;
    ir_for_each_op (op, graph->sources) {
        struct ir_error why;
        if (op->opcode != IR_WEIGHT || !needs_checkpoint(options, op) ||
            ir_checkpoint_require(options->weights, name_of(op), op->type, &why))
            continue;
        if (reported++ == MAX_REPORTED) {
            ir_report(options->diags, IR_NOTE, op->loc, "more weights do not match, from '%s' on",
                      name_of(op));
            break;
        }
        ir_report(options->diags, IR_ERROR, op->loc, "%s", why.message);
    }
    return !reported;
}

/* The tensors that an imported model brings along are its own affair. */
static bool is_from_user(const struct review *r, const struct ir_named_array *tensor)
{
    return !r->options->partial_weights ||
           (tensor->path && ir_path_has_suffix(tensor->path, ".safetensors"));
}

static bool gather(struct review *r, const struct output_model *models, size_t count)
{
    struct ir_map names = {0};
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        ir_for_each_op (op, models[i].graph->sources) {
            if (ok && op->opcode == IR_WEIGHT && !ir_map_get(&names, name_of(op)))
                ok = ir_map_put(&names, name_of(op), op) && ir_vec_push(&r->weights, op);
        }
    }
    for (size_t i = 0; ok && i < r->options->weights->tensors.count; i++) {
        const struct ir_named_array *tensor = r->options->weights->tensors.items[i];
        if (ir_map_get(&names, tensor->name))
            r->any_used = true;
        else if (is_from_user(r, tensor))
            ok = ir_vec_push(&r->unused, tensor);
    }
    ir_map_fini(&names);
    return ok;
}

/* A checkpoint that gives nothing is more likely the wrong one than meant to be ignored. */
static void warn_of_wrong_checkpoint(const struct review *r)
{
    const struct ir_op *first = r->weights.items[0];
    struct ir_error why;
    if (!ir_checkpoint_require(r->options->weights, name_of(first), first->type, &why))
        ir_report(r->options->diags, IR_WARNING, first->loc,
                  "the checkpoint has none of the graph's weights: %s", why.message);
}

/* A weight may well be new to a checkpoint, so only a tensor that is left over makes it suspect. */
static void warn_of_misspellings(const struct review *r)
{
    size_t comparisons = 0;
    int reported = 0;
    for (size_t i = 0; i < r->weights.count && reported < MAX_REPORTED; i++) {
        const struct ir_op *weight = r->weights.items[i];
        if (output_weight_origin(r->options, weight) != IR_WEIGHT_FROM_INIT)
            continue;
        for (size_t j = 0; j < r->unused.count && comparisons++ < MAX_COMPARISONS; j++) {
            if (!ir_tensor_names_are_close(name_of(weight), r->unused.items[j]->name))
                continue;
            ir_report(r->options->diags, IR_WARNING, weight->loc,
                      "the checkpoint has no tensor named '%s', so the weight takes its init; did "
                      "you mean '%s'?",
                      name_of(weight), r->unused.items[j]->name);
            reported++;
            break;
        }
    }
}

/* Whether a weight is stored in fp16 with nothing done to it but moves. */
static bool is_only_rounded(const struct ir_op *op, int depth)
{
    if (op->type->dtype == IR_F16)
        return true;
    ir_for_each_use (use, op) {
        const struct ir_op *user = use->user;
        if ((user->opcode == IR_CAST || ir_opcode_is(user->opcode, IR_OP_MOVES)) &&
            ir_is_static(user) && depth < MAX_MOVES && is_only_rounded(user, depth + 1))
            return true;
    }
    return false;
}

/* The passes do not read a weight, so they cannot keep it exact as they do a constant. */
static void warn_of_lost_values(const struct review *r)
{
    int reported = 0;
    for (size_t i = 0; i < r->weights.count && reported < MAX_REPORTED; i++) {
        const struct ir_op *weight = r->weights.items[i];
        const struct ir_named_array *tensor =
            ir_checkpoint_find(r->options->weights, name_of(weight));
        enum ir_fp16_loss loss = tensor ? ir_fp16_loss_of(&tensor->array) : IR_FP16_LOSES_NOTHING;
        if (!loss || !is_only_rounded(weight, 0))
            continue;
        ir_report(r->options->diags, IR_WARNING, weight->loc,
                  "weight '%s' is stored in fp16, which %s; use it in a 'host' block, as f32",
                  name_of(weight),
                  loss == IR_FP16_LOSES_ALL ? "loses its numbers, since all are below 1e-06"
                                            : "rounds its whole numbers above 2048");
        reported++;
    }
}

static void remark_on_unused(const struct review *r, struct ir_loc loc)
{
    struct ir_text names = {0};
    size_t count = r->unused.count;
    for (size_t i = 0; i < count && i < MAX_LISTED; i++)
        ir_text_printf(&names, "%s'%s'", i ? ", " : "", r->unused.items[i]->name);
    if (count > MAX_LISTED)
        ir_text_printf(&names, " and %zu more", count - MAX_LISTED);
    ir_report(r->options->diags, IR_REMARK, loc, "%zu of the checkpoint's tensors %s unused: %s",
              count, count > 1 ? "are" : "is", ir_text_string(&names));
    ir_text_fini(&names);
}

bool output_check_weights(const struct output_model *models, size_t count,
                          const struct output_options *options)
{
    if (!options->weights)
        return true;
    for (size_t i = 0; i < count; i++) {
        if (!check_graph(models[i].graph, options))
            return false;
    }
    int errors_before = options->diags->error_count;
    struct review r = {.options = options};
    if (!gather(&r, models, count))
        ir_report(options->diags, IR_ERROR, models->graph->loc, "out of memory");
    else if (r.weights.count && !r.any_used)
        warn_of_wrong_checkpoint(&r);
    else
        warn_of_misspellings(&r);
    warn_of_lost_values(&r);
    if (r.unused.count)
        remark_on_unused(&r, models->graph->loc);
    free((void *)r.weights.items);
    free((void *)r.unused.items);
    return options->diags->error_count == errors_before;
}

bool output_check_total_size(double total_bytes, struct ir_error *err)
{
    return total_bytes <= IR_MAX_BLOB_BYTES ||
           ir_fail(err, "the weights take %.0f GiB, which is more than the limit of %d GiB",
                   total_bytes / (1 << 30), (int)(IR_MAX_BLOB_BYTES >> 30));
}

void output_page_out(const struct output_options *options, uint64_t *count, uint64_t more_bytes)
{
    *count += more_bytes;
    if (options->weights && *count >= PAGE_OUT_BYTES) {
        ir_checkpoint_page_out(options->weights);
        *count = 0;
    }
}
