#include "compiler/frontend/gir/report.h"

#include "ir/support/digest.h"

enum { MAX_ERRORS = 50 };

static uint64_t hash_place(struct ir_loc loc, uint64_t seed)
{
    uint64_t words[] = {seed, (uintptr_t)loc.source, loc.line, loc.column};
    return ir_hash(words, sizeof words);
}

/* Marks a key, and tells whether it was marked before. */
static bool seen_before(struct gir_reporter *reporter, uint64_t key)
{
    if (ir_map_find(&reporter->seen, &key, sizeof key))
        return true;
    void *copy = ir_arena_copy(&reporter->arena, &key, sizeof key);
    struct ir_map_entry *entry = copy ? ir_map_insert(&reporter->seen, copy, sizeof key) : NULL;
    if (entry)
        entry->value = copy;
    return false;
}

/* At one place, the same words are a repeat, and so is anything reached by the same calls. */
static bool is_repeat(struct gir_reporter *reporter, const struct ir_diag *diag)
{
    uint64_t words = hash_place(diag->loc, ir_hash(diag->message, strlen(diag->message)));
    uint64_t route = hash_place(diag->loc, diag->severity);
    for (const struct ir_call *call = diag->loc.call; call; call = call->site.call)
        route = hash_place(call->site, route);
    return (diag->loc.line && seen_before(reporter, route)) || seen_before(reporter, words);
}

static void receive(void *user, const struct ir_diag *diag)
{
    struct gir_reporter *reporter = user;
    if (diag->severity != IR_NOTE)
        reporter->dropped_last = reporter->stopped || is_repeat(reporter, diag);
    if (reporter->dropped_last)
        return;
    if (diag->severity == IR_ERROR && ++reporter->errors_shown > MAX_ERRORS) {
        ir_report(reporter->outer, IR_ERROR, (struct ir_loc){.source = diag->loc.source},
                  "stopping after %d errors", MAX_ERRORS);
        reporter->stopped = reporter->dropped_last = true;
        return;
    }
    ir_report(reporter->outer, diag->severity, diag->loc, "%s", diag->message);
}

void gir_reporter_init(struct gir_reporter *reporter, struct ir_diags *outer)
{
    *reporter = (struct gir_reporter){
        .diags = {receive, reporter, .warnings_are_errors = outer->warnings_are_errors,
                  .remarks = outer->remarks},
        .outer = outer,
    };
}

void gir_reporter_fini(struct gir_reporter *reporter)
{
    ir_map_fini(&reporter->seen);
    ir_arena_fini(&reporter->arena);
}

void gir_report_unknown(struct gir_reporter *reporter, struct ir_loc loc, const char *nearest,
                        const char *format, ...)
{
    struct ir_text message = {0};
    va_list args;
    va_start(args, format);
    ir_text_vprintf(&message, format, args);
    va_end(args);
    if (nearest)
        ir_text_printf(&message, "; did you mean '%s'?", nearest);
    ir_report(&reporter->diags, IR_ERROR, loc, "%s", ir_text_string(&message));
    ir_text_fini(&message);
}

bool gir_out_of_memory(struct gir_reporter *reporter)
{
    ir_report(&reporter->diags, IR_ERROR, (struct ir_loc){0}, "out of memory");
    reporter->stopped = true;
    return false;
}

struct ir_loc gir_locate(const struct ir_source *source, uint32_t offset, uint32_t line_hint)
{
    const uint32_t *starts = source->line_starts;
    uint32_t low = 0, high = source->line_count; /* The line's index is in [low, high). */
    if (line_hint && line_hint + 1 < high && starts[line_hint - 1] <= offset &&
        offset < starts[line_hint + 1]) {
        low = line_hint - 1;
        high = line_hint + 1;
    }
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        if (starts[middle] <= offset)
            low = middle;
        else
            high = middle;
    }
    return (struct ir_loc){source, .line = low + 1, .column = offset - starts[low] + 1};
}
