#include "ir/target/target.h"

#include "ir/support/suggest.h"

#define ALL IR_ALL_CHIPS
#define UP_TO(chip) IR_CHIPS_UP_TO(IR_CHIP_##chip)
#define ANY IR_ALL_ROUTES
#define PRIVATE IR_PRIVATE_ROUTES
#define IN_MEMORY IR_ROUTE_BIT(IR_ROUTE_IN_MEMORY)
#define COREML IR_ROUTE_BIT(IR_ROUTE_COREML)
#define SETTLED false
#define DISPUTED true

const struct ir_rule_info ir_rule_table[IR_RULE_COUNT] = {
#define RULE(id, name, kind, ...) [IR_RULE_##id] = {name, IR_KIND_##kind, __VA_ARGS__},
#include "ir/target/rules.def"
#undef RULE
};

/* An A-series chip has the engine of the M-series chip that came with it. [Guide] pairs each with
 * the next M-series chip, A14 with M2, so this is the stricter reading. No report gives A19 or M6 a
 * rule of its own, so both count as the newest generation that is known. */
static const struct {
    const char *name;
    enum ir_chip generation;
} chips[IR_CHIP_COUNT] = {
    [IR_CHIP_GENERIC] = {"generic", IR_CHIP_GENERIC},
    [IR_CHIP_M1] = {"m1", IR_CHIP_M1},
    [IR_CHIP_M2] = {"m2", IR_CHIP_M2},
    [IR_CHIP_M3] = {"m3", IR_CHIP_M3},
    [IR_CHIP_M4] = {"m4", IR_CHIP_M4},
    [IR_CHIP_M5] = {"m5", IR_CHIP_M5},
    [IR_CHIP_M6] = {"m6", IR_CHIP_M5},
    [IR_CHIP_A14] = {"a14", IR_CHIP_M1},
    [IR_CHIP_A15] = {"a15", IR_CHIP_M2},
    [IR_CHIP_A16] = {"a16", IR_CHIP_M3},
    [IR_CHIP_A17] = {"a17", IR_CHIP_M4},
    [IR_CHIP_A18] = {"a18", IR_CHIP_M5},
    [IR_CHIP_A19] = {"a19", IR_CHIP_M5},
};

static const struct {
    const char *name;
    int number;
} opsets[] = {
    [IR_OPSET_IOS16] = {"ios16", 16},
    [IR_OPSET_IOS17] = {"ios17", 17},
    [IR_OPSET_IOS18] = {"ios18", 18},
};

static const char *const routes[IR_ROUTE_COUNT] = {
    [IR_ROUTE_PRIVATE] = "private",
    [IR_ROUTE_E5RT] = "e5rt",
    [IR_ROUTE_IN_MEMORY] = "in-memory",
    [IR_ROUTE_COREML] = "coreml",
};

const char *ir_chip_name(enum ir_chip chip)
{
    return chips[chip].name;
}

enum ir_chip ir_chip_generation(enum ir_chip chip)
{
    return chips[chip].generation;
}

const char *ir_opset_name(enum ir_opset opset)
{
    return opsets[opset].name;
}

int ir_opset_number(enum ir_opset opset)
{
    return opsets[opset].number;
}

const char *ir_route_name(enum ir_route route)
{
    return routes[route];
}

bool ir_chip_from_name(const char *name, enum ir_chip *out_chip, struct ir_error *err)
{
    for (enum ir_chip chip = IR_CHIP_GENERIC; chip < IR_CHIP_COUNT; chip++) {
        if (strcmp(name, chips[chip].name) == 0) {
            *out_chip = chip;
            return true;
        }
    }
    return ir_fail(err, "unknown target '%s'; expected generic, m1 to m6, or a14 to a19", name);
}

bool ir_opset_from_name(const char *name, enum ir_opset *out_opset, struct ir_error *err)
{
    for (enum ir_opset opset = 0; opset < IR_COUNT_OF(opsets); opset++) {
        if (strcmp(name, opsets[opset].name) == 0) {
            *out_opset = opset;
            return true;
        }
    }
    return ir_fail(err, "unknown opset '%s'; expected ios18, ios17 or ios16", name);
}

bool ir_route_from_name(const char *name, enum ir_route *out_route, struct ir_error *err)
{
    for (enum ir_route route = 0; route < IR_ROUTE_COUNT; route++) {
        if (strcmp(name, routes[route]) == 0) {
            *out_route = route;
            return true;
        }
    }
    return ir_fail(err, "unknown route '%s'; expected private, e5rt, in-memory or coreml", name);
}

bool ir_rule_from_name(const char *name, enum ir_rule *out_rule, struct ir_error *err)
{
    struct ir_suggestion suggestion = {.typed = name};
    for (enum ir_rule rule = 0; rule < IR_RULE_COUNT; rule++) {
        if (strcmp(name, ir_rule_table[rule].name) == 0) {
            *out_rule = rule;
            return true;
        }
        ir_suggest(&suggestion, ir_rule_table[rule].name);
    }
    if (suggestion.best)
        return ir_fail(err, "unknown rule '%s'; did you mean '%s'?", name, suggestion.best);
    return ir_fail(err, "unknown rule '%s'; 'anec --explain all' lists the rules", name);
}

void ir_target_allow_disputed(struct ir_target *target)
{
    for (enum ir_rule rule = 0; rule < IR_RULE_COUNT; rule++)
        if (ir_rule_table[rule].disputed)
            ir_target_allow(target, rule);
}

unsigned ir_target_chips(const struct ir_target *target)
{
    return target->chip == IR_CHIP_GENERIC ? IR_ALL_CHIPS
                                           : IR_CHIP_BIT(ir_chip_generation(target->chip));
}

unsigned ir_target_routes(const struct ir_target *target)
{
    return target->route == IR_ROUTE_PRIVATE ? IR_PRIVATE_ROUTES : IR_ROUTE_BIT(target->route);
}

bool ir_target_obeys(const struct ir_target *target, enum ir_rule rule)
{
    return !ir_target_allows(target, rule) && ir_rule_table[rule].chips & ir_target_chips(target) &&
           ir_rule_table[rule].routes & ir_target_routes(target);
}

int64_t ir_target_max_axis(const struct ir_target *target)
{
    if (ir_target_allows(target, IR_RULE_AXIS_LIMIT))
        return INT32_MAX;
    return ir_chip_generation(target->chip) >= IR_CHIP_M4 ? 65536 : 16384;
}

int64_t ir_target_max_channels(const struct ir_target *target)
{
    if (ir_target_allows(target, IR_RULE_AXIS_LIMIT))
        return INT32_MAX;
    return ir_target_allows(target, IR_RULE_CHANNEL_LIMIT) ? 65536 : 16384;
}

int64_t ir_target_max_kernel_width(const struct ir_target *target)
{
    if (ir_target_allows(target, IR_RULE_KERNEL_SIZE))
        return INT32_MAX;
    return ir_chip_generation(target->chip) >= IR_CHIP_M3 ? 15 : 13;
}

int64_t ir_target_max_pool_window(const struct ir_target *target)
{
    if (ir_target_allows(target, IR_RULE_POOL_WINDOW))
        return INT32_MAX;
    return ir_chip_generation(target->chip) >= IR_CHIP_M2 ? 31 : 29;
}

bool ir_target_reflects(const struct ir_target *target)
{
    if (target->chip == IR_CHIP_GENERIC && target->route == IR_ROUTE_COREML)
        return true;
    return !(ir_target_chips(target) & IR_CHIP_BIT(IR_CHIP_M1)) ||
           !ir_target_obeys(target, IR_RULE_PAD_AXES);
}

bool ir_weight_stalls(int64_t outputs, int64_t inputs)
{
    enum { CORES = 16, RING_BYTES = 1 << 20, REACH_BYTES = 16 << 10 };
    int64_t reach_end = (outputs + CORES - 1) / CORES * inputs * 2 + REACH_BYTES;
    return reach_end > RING_BYTES && (reach_end - 1) % RING_BYTES < 2 * REACH_BYTES - 1;
}

void ir_spell_chips(struct ir_text *out, unsigned set)
{
    const char *separator = "";
    for (enum ir_chip chip = IR_CHIP_M1; chip <= IR_CHIP_M5; chip++) {
        if (set & IR_CHIP_BIT(chip)) {
            ir_text_printf(out, "%s%s", separator, chips[chip].name);
            separator = ", ";
        }
    }
}

void ir_spell_routes(struct ir_text *out, unsigned set)
{
    const char *separator = "";
    for (enum ir_route route = IR_ROUTE_E5RT; route < IR_ROUTE_COUNT; route++) {
        if (set & IR_ROUTE_BIT(route)) {
            ir_text_printf(out, "%s%s", separator, routes[route]);
            separator = ", ";
        }
    }
}
