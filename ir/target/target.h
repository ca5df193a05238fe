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
#define IR_MAX_PORTS 255           /* port-count, on each side */
#define IR_MAX_PADDED_JOIN 9216    /* padded-join */
#define IR_FIRST_FAULTY_SCALE 1024 /* reshape-scale */
#define IR_RESHAPE_SCALE_REACH 64  /* The operands that are followed from such a scale. */

/* `generic` has the rules of every chip. M1 to M5 are the generations that the reports tell apart,
 * and each later entry counts as one of them: see ir_chip_generation. */
enum ir_chip {
    IR_CHIP_GENERIC,
    IR_CHIP_M1,
    IR_CHIP_M2,
    IR_CHIP_M3,
    IR_CHIP_M4,
    IR_CHIP_M5,
    IR_CHIP_M6,
    IR_CHIP_A14,
    IR_CHIP_A15,
    IR_CHIP_A16,
    IR_CHIP_A17,
    IR_CHIP_A18,
    IR_CHIP_A19,
    IR_CHIP_COUNT
};

enum ir_opset { IR_OPSET_IOS18, IR_OPSET_IOS16, IR_OPSET_IOS17 };

/* The way by which a program reaches the engine. `private` has the rules of the next two. */
enum ir_route { IR_ROUTE_PRIVATE, IR_ROUTE_E5RT, IR_ROUTE_IN_MEMORY, IR_ROUTE_COREML };
#define IR_ROUTE_COUNT (IR_ROUTE_COREML + 1)

/* The newest that a version of macOS compiles; 0 stands for any other system. */
static inline enum ir_opset ir_opset_for_macos(int major)
{
    return major && major < 15 ? IR_OPSET_IOS16 : IR_OPSET_IOS18;
}

/* Sets of chips have one bit for each generation. */
#define IR_CHIP_BIT(chip) (1U << (chip))
#define IR_CHIPS_UP_TO(chip) (2 * IR_CHIP_BIT(chip) - IR_CHIP_BIT(IR_CHIP_M1))
#define IR_ALL_CHIPS IR_CHIPS_UP_TO(IR_CHIP_M5)

/* Sets of routes have one bit for each but `private`. */
#define IR_ROUTE_BIT(route) (1U << (route))
#define IR_PRIVATE_ROUTES (IR_ROUTE_BIT(IR_ROUTE_E5RT) | IR_ROUTE_BIT(IR_ROUTE_IN_MEMORY))
#define IR_ALL_ROUTES (IR_PRIVATE_ROUTES | IR_ROUTE_BIT(IR_ROUTE_COREML))

enum ir_rule {
#define RULE(id, ...) IR_RULE_##id,
#include "ir/target/rules.def"
#undef RULE
    IR_RULE_COUNT
};

enum ir_rule_kind {
    IR_KIND_INVALID,    /* The text or its blobs are not MIL, for any device. */
    IR_KIND_REFUSED,    /* The engine rejects the program, or is sure to get it wrong. */
    IR_KIND_LAYOUT,     /* The program runs, but misreads a dense buffer. */
    IR_KIND_HAZARD,     /* Harm depends on the values, or on the caller. */
    IR_KIND_UNREPORTED, /* Nobody says whether the form works, and another is known to. */
    IR_KIND_SPEED,      /* Results are right either way. */
    IR_KIND_PROCEDURE,  /* Binds the code that drives the engine, and not the program. */
};

struct ir_rule_info {
    const char *name;
    enum ir_rule_kind kind;
    unsigned chips, routes;
    bool disputed; /* Public reports disagree. */
    const char *statement, *symptom, *fix, *evidence;
};

extern const struct ir_rule_info ir_rule_table[IR_RULE_COUNT];

struct ir_rule_set {
    uint64_t words[(IR_RULE_COUNT + 63) / 64];
};

static inline void ir_rule_set_add(struct ir_rule_set *set, enum ir_rule rule)
{
    set->words[rule / 64] |= UINT64_C(1) << rule % 64;
}

static inline bool ir_rule_set_has(const struct ir_rule_set *set, enum ir_rule rule)
{
    return (set->words[rule / 64] >> rule % 64 & 1) != 0;
}

/* A zeroed target is the default one. */
struct ir_target {
    enum ir_chip chip;
    enum ir_opset opset;
    enum ir_route route;
    union {
        struct ir_rule_set lifted;
        uint64_t allowed; /* The first word of `lifted`. */
    };
};

const char *ir_chip_name(enum ir_chip chip);
const char *ir_opset_name(enum ir_opset opset);
const char *ir_route_name(enum ir_route route);
int ir_opset_number(enum ir_opset opset); /* 16 for ios16. */

/* The one of M1 to M5 whose rules and numerics a chip is taken to have; `generic` for itself. */
enum ir_chip ir_chip_generation(enum ir_chip chip);

/* The error lists the choices, or suggests the nearest. */
bool ir_chip_from_name(const char *name, enum ir_chip *out_chip, struct ir_error *err);
bool ir_opset_from_name(const char *name, enum ir_opset *out_opset, struct ir_error *err);
bool ir_route_from_name(const char *name, enum ir_route *out_route, struct ir_error *err);
bool ir_rule_from_name(const char *name, enum ir_rule *out_rule, struct ir_error *err);

static inline void ir_target_allow(struct ir_target *target, enum ir_rule rule)
{
    ir_rule_set_add(&target->lifted, rule);
}

static inline bool ir_target_allows(const struct ir_target *target, enum ir_rule rule)
{
    return ir_rule_set_has(&target->lifted, rule);
}

void ir_target_allow_disputed(struct ir_target *target);

/* The sets of chips and of routes that the target stands for. */
unsigned ir_target_chips(const struct ir_target *target);
unsigned ir_target_routes(const struct ir_target *target);

/* Whether the rule holds on the target's chip and route, and is not lifted. */
bool ir_target_obeys(const struct ir_target *target, enum ir_rule rule);

int64_t ir_target_max_axis(const struct ir_target *target);
int64_t ir_target_max_channels(const struct ir_target *target); /* Into or out of a conv. */
int64_t ir_target_max_kernel_width(const struct ir_target *target);
int64_t ir_target_max_pool_window(const struct ir_target *target);

/* Whether a pad may reflect. M1's cannot [pad-axes], but a package for every chip is not made
 * longer for its sake [reflect-pad]. */
bool ir_target_reflects(const struct ir_target *target);

/* weight-stall, for a product that reads `inputs` fp16 weights for each of its `outputs`. */
bool ir_weight_stalls(int64_t outputs, int64_t inputs);

/* Appends a set of chips, such as "m1, m2". */
void ir_spell_chips(struct ir_text *out, unsigned set);
void ir_spell_routes(struct ir_text *out, unsigned set);

/* Appends all that is known of one rule, as plain text; or of every rule, as Markdown. */
void ir_explain_rule(struct ir_text *out, enum ir_rule rule);
void ir_document_rules(struct ir_text *out);

#endif
