/* The chips that we compile for, and the rules that they are reported to have (rules.def). */
#ifndef IR_TARGET_TARGET_H
#define IR_TARGET_TARGET_H

#include "ir/support/error.h"
#include "ir/support/text.h"

#define IR_ROW_ALIGNMENT_BYTES 64  /* row-stride */
#define IR_MIN_SURFACE_BYTES 49152 /* surface-minimum */
#define IR_MAX_ENGINE_RANK 5       /* rank-limit */
#define IR_MAX_PRODUCT_RANK 4      /* rank-limit, for conv, matmul and linear */
#define IR_MAX_KERNEL_HEIGHT 29    /* kernel-size */

/* `generic` has the rules of every chip. */
enum ir_chip { IR_CHIP_GENERIC, IR_CHIP_M1, IR_CHIP_M2, IR_CHIP_M3, IR_CHIP_M4, IR_CHIP_M5 };
enum ir_opset { IR_OPSET_IOS18, IR_OPSET_IOS16 };

/* The newest that a version of macOS compiles; 0 stands for any other system. */
static inline enum ir_opset ir_opset_for_macos(int major)
{
    return major && major < 15 ? IR_OPSET_IOS16 : IR_OPSET_IOS18;
}

/* Sets of chips have one bit for each. */
#define IR_CHIP_BIT(chip) (1U << (chip))
#define IR_CHIPS_UP_TO(chip) (2 * IR_CHIP_BIT(chip) - IR_CHIP_BIT(IR_CHIP_M1))
#define IR_ALL_CHIPS IR_CHIPS_UP_TO(IR_CHIP_M5)

enum ir_rule {
#define RULE(id, ...) IR_RULE_##id,
#include "ir/target/rules.def"
#undef RULE
    IR_RULE_COUNT
};

enum ir_rule_kind {
    IR_KIND_INVALID,   /* The text or its blobs are not MIL, for any device. */
    IR_KIND_REFUSED,   /* The engine rejects the program, or is sure to get it wrong. */
    IR_KIND_LAYOUT,    /* The program runs, but misreads a dense buffer. */
    IR_KIND_HAZARD,    /* Harm depends on the values, or on the caller. */
    IR_KIND_SPEED,     /* Results are right either way. */
    IR_KIND_PROCEDURE, /* Binds the code that drives the engine, and not the program. */
};

struct ir_rule_info {
    const char *name;
    enum ir_rule_kind kind;
    unsigned chips;
    bool disputed; /* Public reports disagree. */
    const char *statement, *symptom, *fix, *evidence;
};

extern const struct ir_rule_info ir_rule_table[IR_RULE_COUNT];

/* A zeroed target is the default one. */
struct ir_target {
    enum ir_chip chip;
    enum ir_opset opset;
    uint64_t allowed; /* One bit for each rule that is lifted. */
};

const char *ir_chip_name(enum ir_chip chip);
const char *ir_opset_name(enum ir_opset opset);

/* The error lists the choices, or suggests the nearest. */
bool ir_chip_from_name(const char *name, enum ir_chip *out_chip, struct ir_error *err);
bool ir_opset_from_name(const char *name, enum ir_opset *out_opset, struct ir_error *err);
bool ir_rule_from_name(const char *name, enum ir_rule *out_rule, struct ir_error *err);

static inline void ir_target_allow(struct ir_target *target, enum ir_rule rule)
{
    target->allowed |= UINT64_C(1) << rule;
}

static inline bool ir_target_allows(const struct ir_target *target, enum ir_rule rule)
{
    return (target->allowed >> rule & 1) != 0;
}

/* Whether the chip has the rule, and it is not lifted. */
bool ir_target_obeys(const struct ir_target *target, enum ir_rule rule);

int64_t ir_target_max_axis(const struct ir_target *target);
int64_t ir_target_max_channels(const struct ir_target *target); /* Into or out of a conv. */
int64_t ir_target_max_kernel_width(const struct ir_target *target);

/* Appends a set of chips, such as "m1, m2". */
void ir_spell_chips(struct ir_text *out, unsigned set);

/* Appends all that is known of one rule, as plain text; or of every rule, as Markdown. */
void ir_explain_rule(struct ir_text *out, enum ir_rule rule);
void ir_document_rules(struct ir_text *out);

#endif
