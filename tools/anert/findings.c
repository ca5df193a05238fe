/* Picks out of a trace the values at which something first goes wrong. */
#include "ir/diag/render.h"
#include "ir/support/file.h"
#include "tools/anert/trace.h"

#include <inttypes.h>
#include <math.h>

enum finding { OVERFLOWS, IS_UNDEFINED, UNDERFLOWS, LOSES, FINDING_COUNT };

static bool same_place(const struct anert_value *a, const struct anert_value *b)
{
    return a->line == b->line && a->column == b->column && a->call == b->call &&
           strcmp(a->file, b->file) == 0;
}

/* `next` is the value that follows, or NULL. */
static enum finding judge(const struct trace_row *row, const struct anert_value *next,
                          double tolerance)
{
    const struct error_stats *stats = &row->stats;
    if (stats->overflows) {
        bool is_mask = !stats->positive_overflows && next && strcmp(next->op, "softmax") == 0;
        return is_mask ? FINDING_COUNT : OVERFLOWS;
    }
    if (stats->undefined)
        return IS_UNDEFINED;
    /* One op of the source can become many, whose small terms are meant to vanish. A bool is wholly
     * wrong whenever rounding tips it, so the values that it chooses are judged instead. */
    if ((next && same_place(&row->value, next)) || row->value.type.dtype == ANERT_BOOL ||
        stats->relative_error <= tolerance)
        return FINDING_COUNT;
    return stats->tiny_error > tolerance ? UNDERFLOWS : LOSES;
}

static void describe(const struct trace_row *row, enum finding finding, struct ir_text *out)
{
    static const char *const titles[] = {"overflow", "undefined result", "underflow", "large loss"};
    const struct error_stats *stats = &row->stats;
    double largest = fmax(fabs(stats->min), fabs(stats->max));
    ir_text_printf(out, "first %s, in '%s' (%s): ", titles[finding], row->value.name,
                   row->value.op);
    if (finding == OVERFLOWS)
        ir_text_printf(out, "%" PRId64 " of %" PRId64 " elements are infinite; fp32 reaches %.4g",
                       stats->overflows, stats->count, largest);
    else if (finding == IS_UNDEFINED)
        ir_text_printf(
            out, "%" PRId64 " of %" PRId64 " elements are NaN in fp32, and the engine hides that",
            stats->undefined, stats->count);
    else if (finding == UNDERFLOWS)
        ir_text_printf(out,
                       "off by %.3g%%; fp32 reaches only %.3g, and fp16 loses digits below 6.1e-05",
                       100 * stats->relative_error, largest);
    else
        ir_text_printf(out, "off by %.3g%% from fp32", 100 * stats->relative_error);
}

/* Only the calls in the location's own file get their lines shown. */
static void add_calls(struct ir_arena *arena, const struct anert_call *call, struct ir_loc *loc)
{
    const struct ir_source *source = loc->source;
    for (struct ir_call *copy; call && (copy = ir_arena_alloc(arena, sizeof *copy));
         call = call->caller) {
        const struct ir_source *own = strcmp(call->file, source->path) == 0
                                          ? source
                                          : ir_source_create(arena, call->file, NULL, 0);
        *copy = (struct ir_call){call->callee, {own, NULL, call->line, call->column}};
        loc->call = copy;
        loc = &copy->site;
    }
}

/* Shows the line too, if the source is still there. */
static void print_at(const struct anert_value *value, const char *message)
{
    struct ir_arena arena = {0};
    struct ir_file file = {0};
    struct ir_error ignored;
    struct ir_source path_only = {.path = value->file};
    const struct ir_source *source = NULL;
    if (value->line && ir_path_kind(value->file) == IR_PATH_FILE &&
        ir_file_map(&file, value->file, &ignored))
        source = ir_source_create(&arena, value->file, file.bytes, file.size_bytes);
    struct ir_loc loc = {source ? source : &path_only, NULL, value->line, value->column};
    add_calls(&arena, value->call, &loc);
    ir_render_to_stream(stdout, &(struct ir_diag){IR_WARNING, loc, message});
    ir_file_close(&file);
    ir_arena_fini(&arena);
}

void trace_print_findings(const struct trace *trace, double tolerance)
{
    bool reported[FINDING_COUNT] = {false}, any = false;
    for (size_t i = 0; i < trace->rows.count; i++) {
        const struct trace_row *row = &trace->rows.items[i];
        const struct anert_value *next = i + 1 < trace->rows.count ? &row[1].value : NULL;
        enum finding finding = row->compared ? judge(row, next, tolerance) : FINDING_COUNT;
        /* After any other finding, a loss is most likely its effect. */
        if (finding == FINDING_COUNT || reported[finding] || (any && finding == LOSES))
            continue;
        struct ir_text message = {0};
        describe(row, finding, &message);
        print_at(&row->value, ir_text_string(&message));
        ir_text_fini(&message);
        reported[finding] = any = true;
    }
    if (!any)
        puts("no overflow, underflow or large loss in any value");
}
