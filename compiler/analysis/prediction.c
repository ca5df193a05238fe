/* A prediction from the rules alone. Core ML also weighs costs, and may keep off the engine a small
 * op that breaks no rule. */
#include "compiler/analysis/prediction.h"

#include "ir/target/takes.h"

#include <stdlib.h>

#define NO_RULE IR_RULE_COUNT

static const struct ir_type *type_at(const struct ir_op *op, int index)
{
    return index < 0 ? op->type : ir_operand(op, index)->type;
}

static enum ir_rule why_not_taken(const struct ir_op *op)
{
    enum ir_opcode opcode = op->opcode;
    if (opcode == IR_GATHER || opcode == IR_GATHER_ALONG_AXIS || opcode == IR_GATHER_ND)
        return IR_RULE_GATHER;
    if (opcode == IR_CUMSUM)
        return IR_RULE_DOUBTFUL_OP;
    if (opcode == IR_CONV3D || opcode == IR_CONV3D_TRANSPOSE)
        return IR_RULE_CONV_3D;
    if (opcode == IR_MAX_POOL || opcode == IR_AVG_POOL)
        return IR_RULE_POOL_WINDOW;
    if (opcode == IR_ARGMAX || opcode == IR_ARGMIN || opcode == IR_ARG_TOP_K)
        return IR_RULE_INTEGER_MATH;
    for (int i = -1; i < op->operand_count && !ir_opcode_is(opcode, IR_OP_HOST_ONLY); i++)
        if (type_at(op, i)->dtype == IR_I32)
            return IR_RULE_INTEGER_MATH;
    return IR_RULE_UNSUPPORTED_OP;
}

static enum ir_rule broken_size_rule(const struct ir_target *target, const struct ir_op *op)
{
    bool is_product = op->opcode == IR_MATMUL || op->opcode == IR_LINEAR;
    int64_t limit = ir_target_max_axis(target);
    for (int i = -1; i < op->operand_count; i++) {
        const struct ir_type *type = type_at(op, i);
        if (i >= 0 && type == op->type)
            continue;
        if (type->rank > (is_product ? IR_MAX_PRODUCT_RANK : IR_MAX_ENGINE_RANK))
            return IR_RULE_RANK_LIMIT;
        for (int axis = 0; axis < type->rank; axis++)
            if (type->dims[axis] > limit)
                return IR_RULE_AXIS_LIMIT;
    }
    return NO_RULE;
}

static enum ir_rule broken_conv_rule(const struct ir_target *target, const struct ir_op *op)
{
    const struct ir_type *x = type_at(op, 0), *w = type_at(op, 1);
    if (w->rank == 4 &&
        (w->dims[3] > ir_target_max_kernel_width(target) || w->dims[2] > IR_MAX_KERNEL_HEIGHT))
        return IR_RULE_KERNEL_SIZE;
    if (x->dims[1] > ir_target_max_channels(target) || w->dims[0] > ir_target_max_channels(target))
        return IR_RULE_CHANNEL_LIMIT;
    return NO_RULE;
}

/* The rules about how MIL is spelled do not concern a graph. */
static enum ir_rule broken_rule(const struct ir_target *target, const struct ir_op *op)
{
    if (!ir_target_takes(target, op))
        return why_not_taken(op);
    if ((op->opcode == IR_LOGICAL_AND || op->opcode == IR_LOGICAL_OR) && !ir_target_has(target, op))
        return IR_RULE_DOUBTFUL_OP;
    enum ir_rule rule = broken_size_rule(target, op);
    if (rule == NO_RULE && op->opcode == IR_CONV)
        rule = broken_conv_rule(target, op);
    for (int i = 0; op->opcode == IR_PAD && i < 2 * (op->type->rank - 2); i++)
        if (op->attrs->pad.pad.at[i] != 0)
            rule = IR_RULE_PAD_AXES;
    return rule != NO_RULE && ir_target_obeys(target, rule) ? rule : NO_RULE;
}

enum side { NEITHER, ENGINE = 1, HOST = 2, INPUT = 4, CROSSED = 8 };

/* Notes the side of an op, and counts the values that first cross to reach it. Glue has the sides
 * of all that it reads. */
static size_t count_crossings(unsigned char *sides, const struct ir_op *op, enum side side)
{
    size_t count = 0;
    sides[op->id] = side;
    for (int i = 0; i < op->operand_count; i++) {
        unsigned char *source = &sides[ir_operand(op, i)->id];
        if (side == NEITHER) {
            sides[op->id] |= *source & ~CROSSED;
        } else if (*source & (ENGINE | HOST) & ~side && !(*source & CROSSED)) {
            *source |= CROSSED;
            count++;
        }
    }
    return count;
}

static bool runs_at_each_call(const unsigned char *sides, const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (sides[ir_operand(op, i)->id] != NEITHER)
            return true;
    return false;
}

void prediction_find_departures(const struct ir_graph *graph, const struct ir_target *target,
                                struct ir_departures *out)
{
    unsigned char *sides = calloc(graph->op_id_limit, 1);
    out->known = true;
    out->arena.failed |= !sides;
    for (const struct ir_region *region = graph->sources; sides && region; region = region->next) {
        ir_for_each_op (op, region) {
            if (op->opcode == IR_INPUT) {
                sides[op->id] = INPUT;
            } else if (!ir_region_is_program(region) || ir_opcode_is(op->opcode, IR_OP_PORT) ||
                       !runs_at_each_call(sides, op)) {
                count_crossings(sides, op, NEITHER);
            } else {
                enum ir_rule rule = broken_rule(target, op);
                out->op_count++;
                out->crossing_count += count_crossings(sides, op, rule == NO_RULE ? ENGINE : HOST);
                if (rule != NO_RULE)
                    ir_departures_add(out, ir_op_table[op->opcode].name, op->loc, rule);
            }
        }
    }
    free(sides);
}

struct outcome {
    size_t kernel_count, host_count, host_op_count, crossing_count;
    struct ir_map host_places;
    struct ir_arena arena;
};

static void note_host_op(struct outcome *outcome, const struct ir_op *op)
{
    const char *place = ir_departure_place(&outcome->arena, op->loc);
    outcome->host_op_count++;
    outcome->arena.failed |= !place || !ir_map_put(&outcome->host_places, place, outcome);
}

static void find_outcome(const struct ir_graph *graph, struct outcome *out)
{
    unsigned char *sides = ir_arena_array(&out->arena, graph->op_id_limit, 1);
    for (const struct ir_region *region = graph->sources; sides && region; region = region->next) {
        enum side side = region->kind == IR_REGION_KERNEL ? ENGINE
                         : region->kind == IR_REGION_HOST ? HOST
                                                          : NEITHER;
        out->kernel_count += side == ENGINE;
        out->host_count += side == HOST;
        for (const struct ir_op *op = region->first; op; op = op->next) {
            out->crossing_count += count_crossings(sides, op, side);
            if (side == HOST && !ir_opcode_is(op->opcode, IR_OP_PORT))
                note_host_op(out, op);
        }
    }
}

/* Departures of one kind of op, for one rule, with one end. */
struct group {
    const struct ir_departure *first;
    size_t count;
    const char *end;
    struct group *next;
};

static struct group *group_departures(const struct ir_departures *as_given, bool compiles,
                                      struct outcome *outcome)
{
    struct ir_map index = {0};
    struct group *groups = NULL, **link = &groups;
    for (size_t i = 0; i < as_given->list.count; i++) {
        const struct ir_departure *d = &as_given->list.items[i];
        const char *end = !compiles                                     ? "not mended"
                          : ir_map_get(&outcome->host_places, d->place) ? "stays on the host"
                                                                        : "mended";
        const char *key = ir_arena_printf(&outcome->arena, "%s %d %s", d->op_name, d->rule, end);
        struct group *group = key ? ir_map_get(&index, key) : NULL;
        if (key && !group) {
            group = ir_arena_copy(&outcome->arena, &(struct group){d, .end = end}, sizeof *group);
            outcome->arena.failed |= !group || !ir_map_put(&index, key, group);
            *link = group;
            link = group ? &group->next : link;
        }
        if (group)
            group->count++;
    }
    ir_map_fini(&index);
    return groups;
}

static void put_count(struct ir_text *out, size_t count, const char *noun)
{
    ir_text_printf(out, "%zu %s%s", count, noun, count == 1 ? "" : "s");
}

static void put_crossings(struct ir_text *out, size_t count)
{
    ir_text_puts(out, ", and data would cross ");
    put_count(out, count, "time");
    ir_text_putc(out, '\n');
}

void prediction_report(const struct ir_departures *as_given, const struct ir_graph *compiled,
                       const struct ir_target *target, struct ir_text *out)
{
    struct outcome outcome = {0};
    if (compiled)
        find_outcome(compiled, &outcome);
    ir_text_printf(out, "prediction from the reported rules, for target %s and route %s\n",
                   ir_chip_name(target->chip), ir_route_name(target->route));
    ir_text_printf(out, "  as given, %zu of ", as_given->list.count);
    put_count(out, as_given->op_count, "op");
    ir_text_puts(out, " would leave the engine");
    put_crossings(out, as_given->crossing_count);
    for (const struct group *g = group_departures(as_given, compiled, &outcome); g; g = g->next)
        ir_text_printf(out, "    %zu %s [%s]: %s; %s %s\n", g->count, g->first->op_name,
                       ir_rule_table[g->first->rule].name, g->end,
                       g->count == 1 ? "at" : "first at", g->first->place);
    if (compiled) {
        ir_text_puts(out, "  as anec writes it, there would be ");
        put_count(out, outcome.kernel_count, "engine program");
        ir_text_puts(out, " and ");
        put_count(out, outcome.host_op_count, "op");
        ir_text_puts(out, " in ");
        put_count(out, outcome.host_count, "host block");
        put_crossings(out, outcome.crossing_count);
    } else {
        ir_text_puts(out, "  anec cannot compile it as it is; compile it to see why\n");
    }
    out->failed |= outcome.arena.failed || as_given->arena.failed;
    ir_map_fini(&outcome.host_places);
    ir_arena_fini(&outcome.arena);
}

void prediction_note(const struct ir_departures *as_given, const struct ir_graph *compiled,
                     const struct ir_target *target, struct ir_diags *diags)
{
    if (as_given->list.count == 0)
        return;
    struct ir_text text = {0};
    prediction_report(as_given, compiled, target, &text);
    diags->dropped_last = false; /* These notes belong to the model, and not to the last remark. */
    for (const char *line = text.failed ? "" : ir_text_string(&text); *line;) {
        size_t length = strcspn(line, "\n");
        ir_report(diags, IR_NOTE, (struct ir_loc){0}, "%.*s", (int)length, line);
        line += length + 1;
    }
    ir_text_fini(&text);
}
