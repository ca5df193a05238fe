#include "compiler/output/compressed.h"

#include "compiler/output/weights.h"
#include "ir/mil/lower.h"
#include "ir/weights/loss.h"
#include "passes/compress/reader.h"

#include <math.h>

bool output_watch_loss(struct output_losses *losses, struct ir_deriver *deriver,
                       const struct ir_op *codes, struct ir_error *err)
{
    const char *name = compress_name_of(codes);
    struct ir_loss *loss = ir_map_get(&losses->by_name, name);
    if (!loss) {
        loss = ir_arena_alloc(&losses->arena, sizeof *loss);
        if (!loss || !ir_map_put(&losses->by_name, name, loss))
            return ir_fail_memory(err);
    }
    loss->moments = losses->moments;
    ir_deriver_measure(deriver, loss);
    return true;
}

void output_losses_fini(struct output_losses *losses)
{
    ir_map_fini(&losses->by_name);
    ir_arena_fini(&losses->arena);
}

static bool is_stored(const struct ir_op *op, const struct ir_op *as_read,
                      const struct ir_target *target)
{
    ir_for_each_use (use, as_read) {
        const struct ir_op *user = use->user;
        if (user->opcode == IR_CAST && user->type->dtype == IR_F32 && op == as_read &&
            ir_is_static(user) && is_stored(op, user, target))
            return true;
        if (ir_region_is_program(user->region) && user->opcode != IR_PORT_IN &&
            mil_stores_compressed(op, target, user->region->kind == IR_REGION_KERNEL))
            return true;
    }
    return false;
}

static const char *form_name(struct ir_arena *arena, const struct ir_op *op, bool is_pruned)
{
    const char *kind = op->opcode == IR_PALETTE          ? "lut"
                       : op->opcode == IR_SPARSE         ? NULL
                       : op->attrs->compressed.is_signed ? "int"
                                                         : "uint";
    return kind ? ir_arena_printf(arena, "%s%s%d", is_pruned ? "sparse " : "", kind,
                                  mil_code_bits(op))
                : "sparse";
}

static struct ir_compressed_weight begin_item(struct ir_arena *arena, const struct ir_op *op,
                                              bool is_pruned, const struct output_losses *losses)
{
    const struct ir_loss *loss = ir_map_get(&losses->by_name, compress_name_of(ir_operand(op, 0)));
    return (struct ir_compressed_weight){compress_name_of(op), form_name(arena, op, is_pruned),
                                         .error = loss ? ir_loss_relative(loss->weights) : NAN,
                                         .product_error =
                                             loss ? ir_loss_relative(loss->products) : NAN};
}

bool output_list_compressed(const struct ir_graph *graph, const struct ir_target *target,
                            const struct output_losses *losses, struct ir_arena *arena,
                            struct ir_compressed_weight **out_weights, size_t *out_count)
{
    size_t most = 0;
    ir_for_each_op (op, graph->derived)
        most += ir_opcode_is(op->opcode, IR_OP_COMPRESSED);
    *out_count = 0;
    *out_weights = ir_arena_array(arena, most + 1, sizeof **out_weights);
    struct ir_map items = {0};
    bool ok = *out_weights != NULL;
    for (const struct ir_op *op = graph->derived->first; ok && most && op; op = op->next) {
        const struct ir_op *pruned = mil_pruned_codes(op), *own = pruned ? ir_operand(op, 1) : op;
        if (!ir_opcode_is(own->opcode, IR_OP_COMPRESSED) || !is_stored(op, op, target))
            continue;
        struct ir_compressed_weight *item = ir_map_get(&items, compress_name_of(own));
        if (!item) {
            item = &(*out_weights)[(*out_count)++];
            *item = begin_item(arena, own, pruned != NULL, losses);
            ok = item->form && ir_map_put(&items, item->name, item);
        }
        item->elements += (uint64_t)ir_type_count(op->type);
        item->size_bytes += mil_compressed_bytes(op);
    }
    ir_map_fini(&items);
    return ok;
}

static bool discard(void *user, const void *bytes, size_t size_bytes, struct ir_error *err)
{
    (void)user, (void)bytes, (void)size_bytes, (void)err;
    return true;
}

static bool measure(struct output_losses *losses, struct ir_deriver *deriver,
                    const struct ir_op *codes, const struct output_options *options,
                    struct ir_error *err)
{
    if (!ir_deriver_select(deriver, codes, err) || !ir_deriver_charge(deriver, err))
        return false;
    const struct ir_op *weight;
    for (size_t i = 0; (weight = ir_deriver_weight(deriver, i)); i++)
        if (output_weight_origin(options, weight) == IR_WEIGHT_UNBOUND)
            return true;
    return output_watch_loss(losses, deriver, codes, err) &&
           ir_deriver_run(deriver, IR_STORE_I32, (struct ir_byte_sink){discard, NULL}, err);
}

bool output_report_compressed(const struct ir_graph *graph, const struct output_options *options,
                              struct ir_text *out, struct ir_error *err)
{
    struct output_losses losses = {.moments = options->weights};
    struct ir_deriver *deriver = ir_deriver_create(graph, options->weights);
    bool ok = deriver || ir_fail_memory(err);
    ir_for_each_op (op, graph->derived)
        if (ok && (op->opcode == IR_DEQUANTIZE || op->opcode == IR_PALETTE) &&
            is_stored(op, op, options->target))
            ok = measure(&losses, deriver, ir_operand(op, 0), options, err);
    struct ir_compressed_weight *weights;
    size_t count = 0;
    ok = ok && (output_list_compressed(graph, options->target, &losses, &losses.arena, &weights,
                                       &count) ||
                ir_fail_memory(err));
    if (ok && count) {
        ir_text_putc(out, '\n');
        ir_print_compressed(weights, count, out);
    }
    ir_deriver_destroy(deriver);
    output_losses_fini(&losses);
    return ok;
}
