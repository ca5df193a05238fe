/* A loose kernel becomes a row of stages, host blocks and kernels in turn, of which stage 0 is on
 * the host. An op that must run on one side takes the first such stage that follows its operands,
 * which makes the fewest kernels. The cheap ops then join a stage that is there already. */
#include "compiler/frontend/place/place.h"

#include "ir/build.h"
#include "ir/mil/forms.h"
#include "ir/target/takes.h"
#include "ir/verify.h"
#include "passes/precision/precision.h"

#include <stdlib.h>

enum side { EITHER, ENGINE, HOST, WEIGHTS };

struct seat {
    enum side side;
    bool fixed; /* It depends on weights and constants alone. */
    bool after_product, before_product;
    int stage;
    struct ir_op *inside; /* For a bool: its copy in the latest kernel that it entered. */
};

struct placer {
    struct ir_graph *graph;
    const struct ir_target *target;
    struct ir_diags *diags;
    struct seat *seats; /* By op id. */
    struct precision precision;
};

static bool is_host_stage(int stage)
{
    return stage % 2 == 0;
}

static bool only_moves(const struct ir_op *op)
{
    return ir_opcode_is(op->opcode, IR_OP_MOVES) || op->opcode == IR_CAST;
}

/* Work in proportion to the data, which is not worth a dispatch of its own beside a product. */
static bool is_cheap(const struct ir_op *op)
{
    return ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE | IR_OP_MOVES | IR_OP_REDUCES) ||
           op->opcode == IR_SOFTMAX;
}

static bool is_fixed(const struct placer *p, const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_op *value = ir_operand(op, i);
        if (!ir_is_static(value) && !(value->region == op->region && p->seats[value->id].fixed))
            return false;
    }
    ir_for_each_use (use, op) /* A mistake, which must stay one for the check to report. */
        if (use->user->region == p->graph->derived)
            return false;
    return !ir_opcode_is(op->opcode, IR_OP_PORT);
}

static void keep_exact(struct placer *p, const struct ir_op *op)
{
    struct seat *seat = &p->seats[op->id];
    seat->side = seat->fixed ? WEIGHTS : HOST;
    if (p->diags->remarks && !ir_opcode_is(op->opcode, IR_OP_MOVES))
        ir_report(p->diags, IR_REMARK, op->loc, "'%s' is %s, in fp32: %s [placement]",
                  ir_op_table[op->opcode].name,
                  seat->fixed ? "worked out with the weights" : "kept on the host",
                  precision_explain(precision_of(&p->precision, op)).text);
}

static bool wishes_as_outer_product(const struct placer *p, const struct ir_op *op)
{
    return precision_of(&p->precision, op)->need && precision_is_outer_product(op);
}

static bool suits_kernel(const struct placer *p, const struct ir_op *op)
{
    return ir_target_takes(p->target, op) &&
           (op->opcode != IR_RESIZE || mil_resize_fits_kernel(op, p->target));
}

/* Returns whether the engine has more than cheap ops to do. */
static bool place_what_must(struct placer *p, const struct ir_region *loose)
{
    bool has_product = false;
    ir_for_each_op (op, loose) {
        struct seat *seat = &p->seats[op->id];
        seat->fixed = is_fixed(p, op);
        if (!suits_kernel(p, op))
            seat->side = seat->fixed ? WEIGHTS : HOST;
        else if (precision_of(&p->precision, op)->need == PRECISION_EXACT)
            keep_exact(p, op);
        else if (!seat->fixed && !is_cheap(op) && !wishes_as_outer_product(p, op))
            seat->side = ENGINE;
        has_product |= seat->side == ENGINE;
        seat->after_product = seat->side == ENGINE;
        for (int i = 0; i < op->operand_count; i++)
            seat->after_product |=
                ir_operand(op, i)->region == loose && p->seats[ir_operand(op, i)->id].after_product;
    }
    return has_product;
}

/* Whether putting an op on the host leaves the products in as few kernels. */
static bool host_costs_no_kernel(const struct placer *p, const struct ir_op *op)
{
    const struct seat *seat = &p->seats[op->id];
    bool host_reads = true;
    ir_for_each_use (use, op)
        host_reads &= use->user->region != op->region || p->seats[use->user->id].side == HOST;
    return !seat->after_product || !seat->before_product || host_reads;
}

static void choose_sides(struct placer *p, struct ir_region *loose)
{
    bool has_product = place_what_must(p, loose);
    ir_for_each_op_reverse (op, loose) {
        struct seat *seat = &p->seats[op->id];
        if (seat->side == EITHER && !seat->fixed) {
            if (precision_of(&p->precision, op)->need && host_costs_no_kernel(p, op))
                keep_exact(p, op);
            else if (!has_product && !only_moves(op))
                seat->side = ENGINE;
        }
        for (int i = 0; i < op->operand_count; i++) {
            struct seat *source = &p->seats[ir_operand(op, i)->id];
            if (ir_operand(op, i)->region != loose)
                continue;
            source->before_product |= seat->before_product || (has_product && seat->side == ENGINE);
            source->side = seat->side == WEIGHTS ? WEIGHTS : source->side;
        }
    }
    ir_for_each_op (op, loose)
        if (p->seats[op->id].side == WEIGHTS)
            ir_op_move(op, p->graph->derived, NULL);
}

/* Gives each op the first stage that it could have. Returns the last stage that any op needs. */
static int find_earliest(struct placer *p, const struct ir_region *loose)
{
    int last = -1;
    ir_for_each_op (op, loose) {
        struct seat *seat = &p->seats[op->id];
        for (int i = 0; i < op->operand_count; i++) {
            const struct ir_op *value = ir_operand(op, i);
            if (value->region == loose && p->seats[value->id].stage > seat->stage)
                seat->stage = p->seats[value->id].stage;
        }
        if (seat->side == EITHER)
            continue;
        seat->stage += is_host_stage(seat->stage) != (seat->side == HOST);
        last = seat->stage > last ? seat->stage : last;
    }
    return last < 0 ? 1 : last;
}

/* For an op that can run on either side, once its readers have their stages. It stays in the kernel
 * that made its operand, or else joins its first reader. */
static int settle(const struct placer *p, const struct ir_op *op, int last)
{
    int earliest = p->seats[op->id].stage, first_reader = last;
    bool leaves = false, engine_reads = false;
    if (!is_host_stage(earliest))
        return earliest;
    ir_for_each_use (use, op) {
        if (use->user->region != op->region) {
            leaves = true;
            continue;
        }
        int stage = p->seats[use->user->id].stage;
        first_reader = stage < first_reader ? stage : first_reader;
        engine_reads |= !is_host_stage(stage);
    }
    bool kernel_before = is_host_stage(first_reader) && first_reader > earliest;
    return kernel_before && leaves && !engine_reads ? first_reader - 1 : first_reader;
}

static bool engine_takes_all(const struct placer *p, const struct ir_region *loose)
{
    ir_for_each_op (op, loose)
        if (p->precision.facts || !suits_kernel(p, op))
            return false;
    return loose->first != NULL;
}

static void divide(struct placer *p, struct ir_region *loose)
{
    if (engine_takes_all(p, loose))
        return;
    choose_sides(p, loose);
    int last = find_earliest(p, loose);
    bool whole = true;
    ir_for_each_op_reverse (op, loose) {
        struct seat *seat = &p->seats[op->id];
        if (seat->side == EITHER)
            seat->stage = settle(p, op, last);
        whole &= seat->stage == 1;
    }
    if (whole && loose->first)
        return;

    struct ir_region **stages = calloc((size_t)last + 1, sizeof(struct ir_region *));
    p->graph->arena.failed |= !stages;
    for (int i = 0; stages && i <= last; i++)
        stages[i] = is_host_stage(i)
                        ? ir_region_create(p->graph, IR_REGION_HOST, "host", loose)
                        : ir_region_create(p->graph, IR_REGION_KERNEL, loose->name, loose);
    if (stages && !p->graph->arena.failed) {
        ir_for_each_op (op, loose) {
            struct ir_region *stage = stages[p->seats[op->id].stage];
            stage->loc = stage->first ? stage->loc : op->loc;
            stage->loose = true;
            ir_op_move(op, stage, NULL);
        }
        for (int i = 0; i <= last; i++)
            if (!stages[i]->first)
                ir_region_erase(stages[i]);
        ir_region_erase(loose);
    }
    free(stages);
}

static void admit_bools(struct placer *p, struct ir_builder *b, struct ir_region *kernel)
{
    ir_for_each_op (op, kernel) {
        if (op->opcode == IR_CAST || op->opcode == IR_PORT_IN)
            continue;
        for (int i = 0; i < op->operand_count; i++) {
            struct ir_op *value = ir_operand(op, i);
            if (value->type->dtype != IR_BOOL || value->region == kernel || ir_is_static(value))
                continue;
            struct seat *seat = &p->seats[value->id];
            if (!seat->inside || seat->inside->region != kernel) {
                ir_build_before(b, op);
                seat->inside = ir_admit_bool(b, value);
            }
            ir_use_set(&op->operands[i], seat->inside);
        }
    }
}

bool place_graph(struct ir_graph *graph, const struct ir_target *target, struct ir_diags *diags)
{
    static const struct ir_target default_target;
    struct placer p = {graph, target ? target : &default_target, diags,
                       .seats = calloc(graph->op_id_limit, sizeof *p.seats)};
    struct ir_builder b = {.graph = graph, .diags = diags};
    graph->arena.failed |= !p.seats || !precision_analyze(&p.precision, graph);
    for (struct ir_region *region = graph->derived; region && !graph->arena.failed;
         region = region->next)
        if (region->loose && region->kind == IR_REGION_KERNEL)
            divide(&p, region);
    for (struct ir_region *region = graph->derived; region && !graph->arena.failed;
         region = region->next)
        if (region->kind == IR_REGION_KERNEL && graph->census.dtypes[IR_BOOL])
            admit_bools(&p, &b, region);
    precision_fini(&p.precision);
    free(p.seats);
    if (!graph->arena.failed)
        return ir_verify_placement(graph, diags);
    ir_report(diags, IR_ERROR, graph->loc, "%s", ir_graph_failure(graph).text);
    return false;
}
