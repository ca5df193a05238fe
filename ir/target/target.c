#include "ir/target/target.h"

#include "ir/support/suggest.h"

_Static_assert(IR_RULE_COUNT <= 64, "ir_target.allowed has one bit for each rule");

#define ALL IR_ALL_CHIPS
#define UP_TO(chip) IR_CHIPS_UP_TO(IR_CHIP_##chip)
#define SETTLED false
#define DISPUTED true

const struct ir_rule_info ir_rule_table[IR_RULE_COUNT] = {
#define RULE(id, name, kind, ...) [IR_RULE_##id] = {name, IR_KIND_##kind, __VA_ARGS__},
#include "ir/target/rules.def"
#undef RULE
};

static const struct {
    const char *name;
    int64_t max_axis, max_kernel_width;
} chips[] = {
    [IR_CHIP_GENERIC] = {"generic", 16384, 13}, [IR_CHIP_M1] = {"m1", 16384, 13},
    [IR_CHIP_M2] = {"m2", 16384, 13},           [IR_CHIP_M3] = {"m3", 16384, 15},
    [IR_CHIP_M4] = {"m4", 65536, 15},           [IR_CHIP_M5] = {"m5", 65536, 15},
};

const char *ir_chip_name(enum ir_chip chip)
{
    return chips[chip].name;
}

const char *ir_opset_name(enum ir_opset opset)
{
    return opset == IR_OPSET_IOS16 ? "ios16" : "ios18";
}

bool ir_chip_from_name(const char *name, enum ir_chip *out_chip, struct ir_error *err)
{
    for (enum ir_chip chip = IR_CHIP_GENERIC; chip <= IR_CHIP_M5; chip++) {
        if (strcmp(name, chips[chip].name) == 0) {
            *out_chip = chip;
            return true;
        }
    }
    return ir_fail(err, "unknown target '%s'; expected generic, m1, m2, m3, m4 or m5", name);
}

bool ir_opset_from_name(const char *name, enum ir_opset *out_opset, struct ir_error *err)
{
    for (enum ir_opset opset = IR_OPSET_IOS18; opset <= IR_OPSET_IOS16; opset++) {
        if (strcmp(name, ir_opset_name(opset)) == 0) {
            *out_opset = opset;
            return true;
        }
    }
    return ir_fail(err, "unknown opset '%s'; expected ios18 or ios16", name);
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

bool ir_target_obeys(const struct ir_target *target, enum ir_rule rule)
{
    return !ir_target_allows(target, rule) &&
           (target->chip == IR_CHIP_GENERIC ||
            ir_rule_table[rule].chips & IR_CHIP_BIT(target->chip));
}

int64_t ir_target_max_axis(const struct ir_target *target)
{
    return ir_target_allows(target, IR_RULE_AXIS_LIMIT) ? INT32_MAX : chips[target->chip].max_axis;
}

int64_t ir_target_max_channels(const struct ir_target *target)
{
    if (ir_target_allows(target, IR_RULE_AXIS_LIMIT))
        return INT32_MAX;
    return ir_target_allows(target, IR_RULE_CHANNEL_LIMIT) ? 65536 : 16384;
}

int64_t ir_target_max_kernel_width(const struct ir_target *target)
{
    return ir_target_allows(target, IR_RULE_KERNEL_SIZE) ? INT32_MAX
                                                         : chips[target->chip].max_kernel_width;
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
