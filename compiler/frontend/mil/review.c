/* `anec --check`. */
#include "compiler/frontend/mil/file.h"
#include "ir/mil/check.h"
#include "ir/mil/lower.h"
#include "ir/mil/package.h"

static void add_count(struct ir_text *text, size_t count, const char *what)
{
    if (count > 0)
        ir_text_printf(text, "%s%zu %s", text->length ? ", " : "", count, what);
}

static void add_chips(struct ir_text *text, unsigned chips, const char *what)
{
    if (!chips)
        return;
    ir_text_printf(text, "; %s ", what);
    ir_spell_chips(text, chips);
}

/* A file that has nothing against it gets no word. */
static void summarize(const struct mil_check_totals *totals, bool name_chips, struct ir_loc loc,
                      struct ir_diags *diags)
{
    struct ir_text text = {0};
    add_count(&text, totals->invalid, "invalid");
    add_count(&text, totals->refused, "against the engine's rules");
    add_count(&text, totals->leaving, "against the rules that keep an op on the engine");
    add_count(&text, totals->disputed, "against rules in dispute");
    add_count(&text, totals->hazards, totals->hazards == 1 ? "hazard" : "hazards");
    if (text.length && name_chips) {
        add_chips(&text, totals->refusing_chips, "fails on");
        add_chips(&text, totals->doubtful_chips & ~totals->refusing_chips, "in doubt on");
        add_chips(&text, IR_ALL_CHIPS & ~(totals->doubtful_chips | totals->refusing_chips),
                  "passes on");
    }
    loc.line = loc.column = 0;
    diags->dropped_last = false; /* These notes belong to the file, and not to the last remark. */
    if (text.length)
        ir_report(diags, IR_NOTE, loc, "in all: %s", ir_text_string(&text));
    if (totals->unread_blobs)
        ir_report(diags, IR_NOTE, loc, "blobs not checked, since their files are absent: %zu",
                  totals->unread_blobs);
    ir_text_fini(&text);
}

static bool review(const struct mil_program *program, struct mil_check_options options)
{
    struct mil_check_totals totals = {0};
    options.purpose = MIL_CHECK_REVIEW;
    options.totals = &totals;
    bool ok = mil_check(program, &options);
    summarize(&totals, options.name_chips, program->loc, options.diags);
    return ok;
}

bool foreign_check(const struct foreign_input *input, const struct ir_target *target,
                   bool name_chips, struct ir_diags *diags)
{
    struct foreign_file file;
    bool ok = foreign_open(&file, input, diags) && foreign_apply_shapes(&file, input->options);
    if (ok) {
        foreign_mark_host_functions(&file);
        ok = review(file.program, (struct mil_check_options){.target = target,
                                                             .name_chips = name_chips,
                                                             .blobs = foreign_blob_reader(&file),
                                                             .diags = diags});
    }
    foreign_close(&file);
    return ok;
}

/* A graph with no ports is a package's, in which Core ML would offer every op to the engine. */
static struct mil_program *lower_for_review(const struct ir_graph *graph,
                                            const struct ir_target *target, struct ir_diags *diags)
{
    struct mil_lower_options options = {.target = target, .diags = diags};
    ir_for_each_region (region, graph)
        if (region->last && region->last->opcode == IR_PORT_OUT)
            return mil_lower(graph, &options);
    struct mil_program *program = mil_package_lower(graph, &options);
    if (program)
        program->functions->on_host = false;
    return program;
}

bool foreign_check_graph(const struct ir_graph *graph, const struct ir_target *target,
                         bool name_chips, struct ir_diags *diags)
{
    struct mil_program *program = lower_for_review(graph, target, diags);
    bool ok =
        program && review(program, (struct mil_check_options){
                                       .target = target, .name_chips = name_chips, .diags = diags});
    mil_program_destroy(program);
    return ok;
}
