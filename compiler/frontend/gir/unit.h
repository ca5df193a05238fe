/* A file and its imports, parsed: the trees, and what each name means. */
#ifndef COMPILER_FRONTEND_GIR_UNIT_H
#define COMPILER_FRONTEND_GIR_UNIT_H

#include "compiler/frontend/gir/gir.h"
#include "compiler/frontend/gir/report.h"
#include "compiler/frontend/gir/tree.h"
#include "compiler/frontend/gir/value.h"
#include "ir/support/vec.h"

struct gir_place {
    const struct gir_node *node; /* NULL for none. */
    const struct ir_source *source;
};

struct gir_param {
    struct gir_place declared;
    const char *override; /* From the caller, or NULL. */
    enum { GIR_UNEVALUATED, GIR_EVALUATING, GIR_EVALUATED } state;
    struct gir_value value;
};

/* One for each distinct name, so that looking a name up costs nothing after the scanner. */
struct gir_symbol {
    struct gir_symbol *next;       /* In its bucket. */
    struct gir_meanings *meanings; /* NULL for most. */
    struct gir_value value;        /* Its binding, which counts in `frame` alone. */
    uint32_t frame, hash;
    bool scanned; /* The scanner has taken it for a name, so it is no keyword. */
    char name[];
};

struct gir_symbols {
    struct gir_symbol **buckets;
    size_t count, bucket_count;
};

/* What a name stands for where it is not bound, and when it is called. */
struct gir_meanings {
    struct gir_param *param;
    struct gir_value predefined;
    struct gir_place func;
    const struct gir_builtin *builtin;
    const struct ir_op_info *op;
};

struct gir_unit {
    const struct gir_options *options;
    struct gir_reporter reporter;
    struct ir_arena *sources; /* Outlives the unit. */
    struct ir_arena arena;    /* Trees, symbols and values. */
    struct gir_symbols symbols;
    struct ir_map files;
    struct ir_map types; /* By their spelling. */
    const struct ir_source *root;
    const struct gir_node *items; /* Of the root. */
    IR_VEC(struct gir_param *) params;
    uint32_t frame_count;
    int statement_errors;      /* Syntax errors that spoil only their own statement. */
    size_t steps, value_bytes; /* Spent on all of its graphs. */
};

/* Whether its graphs can be run in search of more errors. */
static inline bool gir_unit_can_run(const struct gir_unit *unit)
{
    return unit->reporter.diags.error_count == unit->statement_errors;
}

/* Parses the text and all that it imports, and applies the defines. False unless it can run. */
bool gir_unit_load(struct gir_unit *unit, const char *path, const char *text, size_t size_bytes);
void gir_unit_fini(struct gir_unit *unit);

/* Copies the text into `sources`. NULL after an error. */
const struct ir_source *gir_add_source(struct gir_unit *unit, const char *path, const char *text,
                                       size_t size_bytes);

/* Makes room for more names. False when memory runs out. */
bool gir_reserve_symbols(struct gir_unit *unit, size_t more);

/* Each returns NULL when memory runs out, and gir_meanings passes that on. */
struct gir_symbol *gir_intern(struct gir_unit *unit, const char *name, size_t length);
struct gir_meanings *gir_meanings(struct gir_unit *unit, struct gir_symbol *symbol);

/* The nearest name among the symbols that `accept` takes, or NULL. */
const char *gir_nearest(const struct gir_unit *unit, const char *typed,
                        bool (*accept)(const struct gir_symbol *symbol, uint32_t frame),
                        uint32_t frame);

#endif
