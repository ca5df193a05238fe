/* Gathers breaches into groups, and words them. */
#include "ir/mil/check/checker.h"

#define MAX_QUOTED_REPEATS 3 /* Shown in full, after the first. */
#define MAX_LISTED_LINES 200 /* Shown as line numbers, after those. */

static bool is_wanted(const struct mil_checker *c, enum ir_rule rule)
{
    enum mil_check_purpose purpose = c->options->purpose;
    switch (ir_rule_table[rule].kind) {
    case IR_KIND_INVALID:
        return true;
    case IR_KIND_REFUSED:
        return purpose != MIL_CHECK_VALIDITY && !(c->function && c->function->on_host);
    case IR_KIND_LAYOUT:
        return purpose == MIL_CHECK_OUTPUT || purpose == MIL_CHECK_REVIEW;
    case IR_KIND_HAZARD:
    case IR_KIND_UNREPORTED:
    case IR_KIND_SPEED:
    case IR_KIND_PROCEDURE:
        break;
    }
    return purpose == MIL_CHECK_REVIEW;
}

/* Breaches of a limit or of a ban all have one cause, whatever value they name. For these rules,
 * each message tells of a fault of its own. */
static bool groups_by_message(enum ir_rule rule)
{
    return rule == IR_RULE_SSA || rule == IR_RULE_TYPES || rule == IR_RULE_SIGNATURE ||
           rule == IR_RULE_MISSING_PARAMETER || rule == IR_RULE_UNSUPPORTED_OP ||
           rule == IR_RULE_DOUBTFUL_OP || rule == IR_RULE_UNTESTED_OP;
}

static struct mil_breach_group *find_group(struct mil_checker *c, enum ir_rule rule, unsigned chips,
                                           const char *message)
{
    const char *key = ir_arena_printf(&c->arena, "%d %u %s", (int)rule, chips,
                                      groups_by_message(rule) ? message : "");
    struct mil_breach_group *group = key ? ir_map_get(&c->group_index, key) : NULL;
    if (group || !key)
        return group;
    group =
        ir_arena_copy(&c->arena, &(struct mil_breach_group){rule, .chips = chips}, sizeof *group);
    if (group && ir_map_put(&c->group_index, key, group) && ir_vec_push(&c->groups, group))
        return group;
    c->arena.failed = true;
    return NULL;
}

void mil_breach_on(struct mil_checker *c, enum ir_rule rule, unsigned chips, const char *format,
                   ...)
{
    chips &= c->chips & ir_rule_table[rule].chips;
    if (!chips || !ir_target_obeys(c->options->target, rule) || !is_wanted(c, rule))
        return;
    if (c->departures) {
        mil_note_departure(c, rule);
        return;
    }
    struct ir_text text = {0};
    va_list args;
    va_start(args, format);
    ir_text_vprintf(&text, format, args);
    va_end(args);
    const char *message = ir_arena_strdup(&c->arena, ir_text_string(&text));
    ir_text_fini(&text);

    struct mil_breach_group *group = message ? find_group(c, rule, chips, message) : NULL;
    struct mil_breach *breach = ir_arena_alloc(&c->arena, sizeof *breach);
    if (!group || !breach)
        return;
    *breach = (struct mil_breach){.loc = c->loc, .message = message, .size = c->size};
    if (group->count++ && breach->size > group->first->size) {
        breach->next = group->first;
        group->first = breach;
        return;
    }
    *(group->last ? &group->last->next : &group->first) = breach;
    group->last = breach;
}

struct verdict {
    enum ir_severity severity;
    const char *label;
};

/* Core ML runs on the CPU or the GPU what the engine refuses, but not what it gets wrong. */
static bool only_leaves_engine(const struct mil_checker *c, enum ir_rule rule)
{
    return c->options->purpose == MIL_CHECK_REVIEW &&
           c->options->target->route == IR_ROUTE_COREML &&
           ir_rule_table[rule].kind == IR_KIND_REFUSED && rule != IR_RULE_ROUND_SCALE;
}

/* Also counts the group. */
static struct verdict judge(struct mil_checker *c, const struct mil_breach_group *group)
{
    const struct ir_rule_info *rule = &ir_rule_table[group->rule];
    struct mil_check_totals *totals = &c->totals;
    if (rule->kind == IR_KIND_UNREPORTED)
        return (struct verdict){IR_REMARK, "untried"};
    /* The form of a sum of squares does not show whether it was scaled first. */
    if (rule->kind == IR_KIND_SPEED || group->rule == IR_RULE_FP16_RANGE)
        return (struct verdict){IR_REMARK, rule->kind == IR_KIND_SPEED ? "slow" : "hazard"};
    if (rule->kind == IR_KIND_HAZARD) {
        totals->hazards += group->count;
        return (struct verdict){IR_WARNING, "hazard"};
    }
    if (only_leaves_engine(c, group->rule)) {
        totals->leaving += group->count;
        totals->doubtful_chips |= group->chips;
        return (struct verdict){IR_WARNING, "would leave the engine"};
    }
    if (rule->disputed) {
        totals->disputed += group->count;
        totals->doubtful_chips |= group->chips;
        return (struct verdict){c->options->purpose == MIL_CHECK_REVIEW ? IR_WARNING : IR_ERROR,
                                "disputed"};
    }
    totals->refusing_chips |= group->chips;
    *(rule->kind == IR_KIND_INVALID ? &totals->invalid : &totals->refused) += group->count;
    return (struct verdict){IR_ERROR, rule->kind == IR_KIND_INVALID  ? "invalid MIL"
                                      : rule->kind == IR_KIND_LAYOUT ? "misread by the engine"
                                                                     : "refused by the engine"};
}

static bool same_line(struct ir_loc a, struct ir_loc b)
{
    return a.source == b.source && a.line == b.line;
}

static void report_repeats(struct ir_diags *diags, const struct mil_breach_group *group)
{
    const char *name = ir_rule_table[group->rule].name;
    const struct mil_breach *breach = group->first->next, *previous = group->first;
    size_t left = group->count - 1;
    for (int quoted = 0; breach && quoted < MAX_QUOTED_REPEATS;
         previous = breach, breach = breach->next, quoted++, left--) {
        if (!same_line(breach->loc, previous->loc) ||
            strcmp(breach->message, previous->message) != 0)
            ir_report(diags, IR_NOTE, breach->loc, "again: %s [%s]", breach->message, name);
    }
    if (!breach)
        return;
    struct ir_text lines = {0};
    previous = NULL;
    for (int listed = 0; breach && listed < MAX_LISTED_LINES;
         previous = breach, breach = breach->next) {
        if (breach->loc.line && (!previous || !same_line(breach->loc, previous->loc)))
            ir_text_printf(&lines, listed++ ? ", %u" : "%u", breach->loc.line);
    }
    if (lines.length == 0) /* A binary file has no lines. */
        ir_report(diags, IR_NOTE, (struct ir_loc){0}, "and %zu more", left);
    else
        ir_report(diags, IR_NOTE, (struct ir_loc){0}, "and %zu more, at line%s %s%s", left,
                  strchr(ir_text_string(&lines), ',') ? "s" : "", ir_text_string(&lines),
                  breach ? ", ..." : "");
    ir_text_fini(&lines);
}

static void report_group(struct mil_checker *c, const struct mil_breach_group *group)
{
    const struct ir_rule_info *rule = &ir_rule_table[group->rule];
    struct ir_diags *diags = c->options->diags;
    struct verdict verdict = judge(c, group);
    struct ir_text chips = {0};
    if (rule->kind != IR_KIND_INVALID && (c->options->name_chips || group->chips != c->chips)) {
        ir_text_puts(&chips, " (");
        ir_spell_chips(&chips, group->chips);
        ir_text_puts(&chips, ")");
    }
    ir_report(diags, verdict.severity, group->first->loc, "%s%s: %s [%s]", verdict.label,
              ir_text_string(&chips), group->first->message, rule->name);
    ir_text_fini(&chips);

    struct ir_loc nowhere = {0};
    if (!only_leaves_engine(c, group->rule))
        ir_report(diags, IR_NOTE, nowhere, "symptom: %s", rule->symptom);
    ir_report(diags, IR_NOTE, nowhere, "fix: %s", rule->fix);
    if (rule->disputed)
        ir_report(diags, IR_NOTE, nowhere, "reports disagree; '--allow %s' lifts the rule",
                  rule->name);
    report_repeats(diags, group);
}

/* Each kind in the order of first appearance, and the graver kinds first. */
void mil_report_breaches(struct mil_checker *c)
{
    for (enum ir_rule_kind kind = IR_KIND_INVALID; kind <= IR_KIND_SPEED; kind++) {
        for (size_t i = 0; i < c->groups.count; i++) {
            if (ir_rule_table[c->groups.items[i]->rule].kind == kind)
                report_group(c, c->groups.items[i]);
        }
    }
}
