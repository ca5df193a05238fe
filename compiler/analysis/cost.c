/* A roofline with a floor: a call pays for its dispatch, then for arithmetic or for streaming its
 * weights, whichever is slower, then for its ports and for the activations that move between its
 * ops. docs/debugging.md gives each constant's source. */
#include "compiler/analysis/cost.h"

#include "ir/eval/flops.h"
#include "ir/mil/lower.h"
#include "ir/support/integers.h"

#include <inttypes.h>
#include <math.h>

static const struct {
    double dispatch_ms, tflops, weight_gb_per_s, port_gb_per_s, on_chip_bytes;
} chips[] = {
    [IR_CHIP_M1] = {0.21, 12, 51, 3.5, 0x1p21},    [IR_CHIP_M2] = {0.10, 12, 51, 3.5, 0x1p21},
    [IR_CHIP_M3] = {0.155, 16.8, 51, 3.5, 0x1p21}, [IR_CHIP_M4] = {0.095, 18.6, 130, 14, 0x1p21},
    [IR_CHIP_M5] = {0.085, 19.6, 130, 14, 4.72e6},
};

double cost_estimate_ms(const struct cost *cost, enum ir_chip chip)
{
    chip = ir_chip_generation(chip);
    double arithmetic_ms = cost->flops / (chips[chip].tflops * 1e9);
    double expanded_bytes = chip == IR_CHIP_M1 ? cost->int8_savings_bytes : 0;
    double weights_ms = (cost->weight_bytes + cost->stalled_bytes + expanded_bytes) /
                        (chips[chip].weight_gb_per_s * 1e6);
    double ports_ms = cost->port_bytes / (chips[chip].port_gb_per_s * 1e6);
    double activations_ms = cost->streamed_bytes[chip] / (chips[chip].weight_gb_per_s * 1e6) +
                            cost->spilled_bytes[chip] / (chips[chip].port_gb_per_s * 1e6);
    return chips[chip].dispatch_ms + fmax(arithmetic_ms, weights_ms) + ports_ms + activations_ms;
}

static double bytes_of(const struct ir_op *value)
{
    return (double)ir_type_bytes(value->type);
}

static bool is_compressed(const struct ir_op *value)
{
    return mil_stores_compressed(value, &(struct ir_target){0}, false);
}

static void add_weight(struct cost *cost, const struct ir_op *value)
{
    double bytes = is_compressed(value) ? (double)mil_compressed_bytes(value) : bytes_of(value);
    cost->weight_bytes += bytes;
    cost->int8_savings_bytes += value->opcode == IR_DEQUANTIZE ? bytes_of(value) - bytes : 0;
}

/* Weights, and inputs that have no port. Each counts once, however many ops read it. */
static bool add_operands(struct cost *cost, const struct ir_op *op, struct ir_map *seen)
{
    for (int i = 0; i < op->operand_count; i++) {
        struct ir_op *value = ir_operand(op, i);
        if (value->region == op->region)
            continue;
        struct ir_map_entry *entry = ir_map_insert(seen, &value->id, sizeof value->id);
        if (!entry)
            return false;
        if (!entry->value && ir_is_static(value))
            add_weight(cost, value);
        else if (!entry->value)
            cost->port_bytes += bytes_of(value);
        entry->value = value;
    }
    return true;
}

static bool leaves_with_no_port(const struct ir_op *value)
{
    ir_for_each_use (use, value)
        if (use->user->region != value->region)
            return true;
    return false;
}

/* The engine pads each row to a whole line. */
static double rows_bytes(const struct ir_type *type, int64_t rows)
{
    int64_t lines = ir_div_up(ir_row_length(type) * 2, IR_ROW_ALIGNMENT_BYTES);
    return (double)rows * (double)lines * IR_ROW_ALIGNMENT_BYTES;
}

static double padded_bytes(const struct ir_op *value)
{
    return rows_bytes(value->type, ir_type_count(value->type) / ir_row_length(value->type));
}

/* Of one matrix of the last two axes. */
static double plane_bytes(const struct ir_op *value)
{
    const struct ir_type *type = value->type;
    return rows_bytes(type, type->rank < 2 ? 1 : type->dims[type->rank - 2]);
}

static bool is_product(const struct ir_op *op)
{
    return op->opcode == IR_CONV || op->opcode == IR_CONV_TRANSPOSE || op->opcode == IR_MATMUL ||
           op->opcode == IR_LINEAR;
}

static bool leaves_by_port(const struct ir_op *value)
{
    return ir_has_one_use(value) &&
           (value->uses->user->opcode == IR_PORT_OUT || leaves_with_no_port(value));
}

/* An elementwise op is taken to run in one pass with the op that it follows. */
static bool is_fused(const struct ir_op *value)
{
    if (!is_product(value) && !ir_opcode_is(value->opcode, IR_OP_ELEMENTWISE))
        return false;
    ir_for_each_use (use, value)
        if (!ir_opcode_is(use->user->opcode, IR_OP_ELEMENTWISE))
            return false;
    return true;
}

/* What an op reads and writes, less what the ports have paid for. */
static double moved_bytes(const struct ir_op *op)
{
    double bytes = leaves_by_port(op) || is_fused(op) ? 0 : padded_bytes(op);
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_op *x = ir_operand(op, i);
        if (x->region != op->region || x->opcode == IR_PORT_IN || (i && x == ir_operand(op, 0)) ||
            is_fused(x))
            continue;
        bytes += padded_bytes(op->opcode == IR_SLICE ? op : x);
    }
    return bytes;
}

/* What must be on the chip at once. A conv or an elementwise op can work on any part of its data,
 * but a product of activations needs whole matrices, and a softmax or a transpose one in place. */
static double working_set_bytes(const struct ir_op *op)
{
    if (op->opcode == IR_SOFTMAX || op->opcode == IR_TRANSPOSE)
        return plane_bytes(op);
    if (op->opcode != IR_MATMUL || ir_is_static(ir_operand(op, 0)) ||
        ir_is_static(ir_operand(op, 1)))
        return 0;
    return plane_bytes(op) + plane_bytes(ir_operand(op, 0)) + plane_bytes(ir_operand(op, 1));
}

static void add_traffic(struct cost *cost, const struct ir_op *op)
{
    if (op->opcode == IR_RESHAPE &&
        ir_row_length(op->type) == ir_row_length(ir_operand(op, 0)->type))
        return;
    double moved = moved_bytes(op), working_set = working_set_bytes(op);
    /* A product streams its data while it computes. */
    double streamed = is_product(op) ? 0 : moved;
    for (enum ir_chip chip = IR_CHIP_M1; chip <= IR_CHIP_M5; chip++) {
        if (working_set > chips[chip].on_chip_bytes)
            cost->spilled_bytes[chip] += moved;
        else
            cost->streamed_bytes[chip] += streamed;
    }
    cost->activation_bytes += moved;
    cost->transpose_count += op->opcode == IR_TRANSPOSE;

    const struct ir_op *w = op->opcode == IR_CONV ? ir_operand(op, 1) : NULL;
    if (w && ir_is_static(w) && !is_compressed(w) && op->attrs->conv.groups == 1 &&
        ir_weight_stalls(w->type->dims[0], ir_type_span(w->type, 1, w->type->rank)))
        cost->stalled_bytes += bytes_of(w);
}

bool cost_of_program(const struct ir_region *program, struct cost *out)
{
    struct ir_map seen = {0};
    bool ok = true;
    *out = (struct cost){0};
    for (const struct ir_op *op = program->first; ok && op; op = op->next) {
        if (op->opcode == IR_PORT_OUT) {
            out->port_bytes += bytes_of(ir_operand(op, 0));
            continue;
        }
        if (!out->largest || bytes_of(op) > bytes_of(out->largest))
            out->largest = op;
        if (op->opcode == IR_PORT_IN) {
            out->port_bytes += bytes_of(op);
            continue;
        }
        out->op_count++;
        out->flops += ir_op_flops(op);
        add_traffic(out, op);
        out->port_bytes += leaves_with_no_port(op) ? bytes_of(op) : 0;
        ok = add_operands(out, op, &seen);
    }
    ir_map_fini(&seen);
    return ok;
}

/* Three digits, with a decimal prefix. */
static void put_amount(struct ir_text *out, double amount, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    size_t power = 0;
    for (; amount >= 999.5 && power + 1 < IR_COUNT_OF(prefixes); power++)
        amount /= 1000;
    ir_text_printf(out, "%.3g %s%s", amount, prefixes[power], unit);
}

static void put_row(struct ir_text *out, const char *label, double amount, const char *unit)
{
    ir_text_printf(out, "\n  %-17s", label);
    put_amount(out, amount, unit);
}

static void put_counts(struct ir_text *out, const struct cost *cost)
{
    ir_text_printf(out, "\n  %-17s%" PRId64, "ops", cost->op_count);
    put_row(out, "arithmetic", cost->flops, "FLOPs");
    put_row(out, "weights", cost->weight_bytes, "B");
    put_row(out, "across ports", cost->port_bytes, "B");
}

static void put_activations(struct ir_text *out, const struct cost *cost)
{
    put_row(out, "between ops", cost->activation_bytes, "B");
    ir_text_printf(out, "\n  %-17s%" PRId64, "transposes", cost->transpose_count);
}

static void put_largest(struct ir_text *out, const struct ir_op *value, enum ir_chip chip)
{
    double room =
        chips[chip == IR_CHIP_GENERIC ? IR_CHIP_M1 : ir_chip_generation(chip)].on_chip_bytes;
    put_row(out, "largest operand", bytes_of(value), "B");
    ir_text_printf(out, ", %s", ir_spell_type(value->type).text);
    if (value->loc.source)
        ir_text_printf(out, " at %s", value->loc.source->path);
    if (value->loc.source && value->loc.line)
        ir_text_printf(out, ":%" PRIu32, value->loc.line);
    ir_text_puts(out, bytes_of(value) > room ? "; exceeds the " : "; fits the ");
    put_amount(out, room, "B");
    ir_text_puts(out, bytes_of(value) > room ? " on chip [working-set]" : " on chip");
}

static void put_times(struct ir_text *out, const double *ms)
{
    ir_text_printf(out, "\n  %-17s", "estimated ms");
    for (enum ir_chip chip = IR_CHIP_M1; chip <= IR_CHIP_M5; chip++)
        ir_text_printf(out, ms[chip] < 100 ? "%s%s %.2f" : "%s%s %.0f",
                       chip == IR_CHIP_M1 ? "" : ", ", ir_chip_name(chip), ms[chip]);
}

struct total {
    int program_count;
    struct cost cost;
    double ms[IR_COUNT_OF(chips)];
};

static void report_program(const struct ir_region *program, enum ir_chip target,
                           struct total *total, struct ir_text *out)
{
    struct cost cost;
    if (!cost_of_program(program, &cost)) {
        out->failed = true;
        return;
    }
    bool on_host = program->kind == IR_REGION_HOST;
    ir_text_printf(out, "%s %s", on_host ? "host" : "kernel", program->name ? program->name : "");
    put_counts(out, &cost);
    if (!on_host && cost.largest) {
        double ms[IR_COUNT_OF(chips)];
        for (enum ir_chip chip = IR_CHIP_M1; chip <= IR_CHIP_M5; chip++)
            total->ms[chip] += ms[chip] = cost_estimate_ms(&cost, chip);
        put_activations(out, &cost);
        put_largest(out, cost.largest, target);
        put_times(out, ms);
        total->program_count++;
        total->cost.op_count += cost.op_count;
        total->cost.transpose_count += cost.transpose_count;
        total->cost.activation_bytes += cost.activation_bytes;
        total->cost.flops += cost.flops;
        total->cost.weight_bytes += cost.weight_bytes;
        total->cost.port_bytes += cost.port_bytes;
    }
    ir_text_puts(out, "\n\n");
}

void cost_report(const struct ir_graph *graph, const struct ir_target *target, struct ir_text *out)
{
    struct total total = {0};
    ir_for_each_region (region, graph)
        if (ir_region_is_program(region))
            report_program(region, target->chip, &total, out);
    if (total.program_count > 1) {
        ir_text_printf(out, "all %d kernels", total.program_count);
        put_counts(out, &total.cost);
        put_activations(out, &total.cost);
        put_times(out, total.ms);
        ir_text_puts(out, "\n\n");
    }
    ir_text_printf(out,
                   "Times are estimates, not measurements, and leave out work on the host. The "
                   "model's median\nerror on published timings is %d%%.\n",
                   COST_MEDIAN_ERROR_PERCENT);
}
