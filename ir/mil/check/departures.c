/* Follows the engine's refusals through a function, to see where its data would cross. */
#include "ir/mil/check/checker.h"

struct mil_side {
    bool off_engine, has_crossed;
    enum ir_rule rule; /* Why. A fixed value hands that on to the ops that read it. */
};

bool mil_begin_departures(struct mil_checker *c)
{
    c->sides = ir_arena_array(&c->arena, (size_t)c->function->var_count + 1, sizeof *c->sides);
    return c->sides != NULL;
}

void mil_note_departure(struct mil_checker *c, enum ir_rule rule)
{
    const struct mil_statement *statement = c->statement;
    if (!statement || !statement->result_count || rule == IR_RULE_UNUSED_CONST ||
        rule == IR_RULE_ROUND_SCALE || ir_rule_table[rule].kind != IR_KIND_REFUSED)
        return;
    struct mil_side *side = &c->sides[statement->results[0].id];
    if (!side->off_engine)
        *side = (struct mil_side){.off_engine = true, .rule = rule};
}

void mil_count_departure(struct mil_checker *c)
{
    const struct mil_statement *statement = c->statement;
    if (!statement->result_count)
        return;
    struct mil_side *side = &c->sides[statement->results[0].id];
    for (uint32_t i = 0; i < statement->arg_count && !side->off_engine; i++) {
        const struct mil_var *var = statement->args[i].var;
        if (!var->value && c->is_static[var->id] && var->def && mil_is_constant(var->def))
            *side = c->sides[var->id];
    }
    for (uint32_t i = 1; i < statement->result_count; i++)
        c->sides[statement->results[i].id] = *side;
    if (c->is_static[statement->results[0].id])
        return;

    struct ir_departures *out = c->departures;
    out->op_count++;
    if (side->off_engine)
        ir_departures_add(out, statement->op_name, statement->loc, side->rule);
    for (uint32_t i = 0; i < statement->arg_count; i++) {
        const struct mil_var *var = statement->args[i].var;
        if (var->value || !var->def || c->is_static[var->id])
            continue;
        struct mil_side *source = &c->sides[var->id];
        if (source->off_engine != side->off_engine && !source->has_crossed) {
            source->has_crossed = true;
            out->crossing_count++;
        }
    }
}
