/* The rules in words: for `anec --explain`, and for the catalogue in docs/rules.md. */
#include "ir/target/target.h"

#define TEXT_COLUMNS 80
#define MARKDOWN_COLUMNS 100
#define LABEL_COLUMNS 12

/* What the tags in the evidence stand for. */
static const struct {
    const char *tag, *source;
} sources[] = {
    {"[ane-transformers]", "github.com/apple/ml-ane-transformers"},
    {"[ANEForge]", "github.com/sbryngelson/ANEForge, by the author of the Guide"},
    {"[coreai-models]", "github.com/apple/coreai-models, neural_engine_rules.md"},
    {"[coremltools]", "github.com/apple/coremltools"},
    {"[Guide]", "S. Bryngelson, github.com/sbryngelson/ane-guide, arXiv 2606.22283 (CC BY 4.0)"},
    {"[libane]", "github.com/AmiraniLabs/libane"},
    {"[M2 notes]",
     "the README of \"auto-distill\" on GitHub (M2 Max); its repository was not traced"},
    {"[M3 notes]", "hardware notes on GitHub (M3 Max, macOS 27); their repository was not traced"},
    {"[maderix]", "github.com/maderix/ANE"},
    {"[Orion]", "github.com/mechramc/Orion, arXiv 2603.06728"},
    {"[qwen-ane]", "github.com/True2456/qwen-ane, in docs/"},
    {"[rustane]", "github.com/ncdrone/rustane"},
    {"[stablehlo-coreml]", "github.com/kasper0406/stablehlo-coreml, avoid_ane_dma_notch.py"},
};

static const struct {
    const char *title, *treatment;
} kinds[] = {
    [IR_KIND_INVALID] = {"Invalid MIL", "An error for any device."},
    [IR_KIND_REFUSED] = {"Refused by the engine",
                         "An error for the compiler and for sim. For --check it is an error too, "
                         "or a warning if the rule is disputed."},
    [IR_KIND_LAYOUT] = {"Layout of ports",
                        "An error for the compiler and for --check. The runtime lays rows out as "
                        "the engine wants them, so sim runs such a program."},
    [IR_KIND_HAZARD] = {"Hazards",
                        "The harm depends on the values or on the caller, or has been seen too "
                        "seldom to refuse a program. Where the text shows the risk, --check warns "
                        "of it."},
    [IR_KIND_UNREPORTED] = {"Forms with no report",
                            "Never an error. The compiler writes a form that is reported to work, "
                            "and --check --remarks points out the other."},
    [IR_KIND_SPEED] = {"Speed",
                       "Never an error. Where the text shows it, --check --remarks says so."},
    [IR_KIND_PROCEDURE] = {"Driving the engine", "It binds the runtime, and not the program."},
};

/* Fills lines word by word, after a label or the caller's own. Further lines are indented. */
static void wrap(struct ir_text *out, const char *label, size_t indent, size_t columns,
                 const char *words)
{
    size_t column = *label ? strlen(label) : indent;
    ir_text_puts(out, label);
    for (bool first = true; *words; first = false) {
        size_t length = strcspn(words, " ");
        if (!first && column + 1 + length > columns) {
            ir_text_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        } else if (!first) {
            ir_text_putc(out, ' ');
            column++;
        }
        ir_text_append(out, words, length);
        column += length;
        words += length + (words[length] == ' ');
    }
    ir_text_putc(out, '\n');
}

static void explain_field(struct ir_text *out, const char *label, const char *words)
{
    ir_text_printf(out, "  %-*s", LABEL_COLUMNS - 2, label);
    wrap(out, "", LABEL_COLUMNS, TEXT_COLUMNS, words);
}

void ir_explain_rule(struct ir_text *out, enum ir_rule rule)
{
    const struct ir_rule_info *info = &ir_rule_table[rule];
    ir_text_printf(out, "%s%s\n", info->name, info->disputed ? " (disputed)" : "");
    explain_field(out, "Rule:", info->statement);
    ir_text_printf(out, "  %-*s", LABEL_COLUMNS - 2, "Chips:");
    ir_spell_chips(out, info->chips);
    ir_text_printf(out, "\n  %-*s", LABEL_COLUMNS - 2, "Routes:");
    ir_spell_routes(out, info->routes);
    ir_text_putc(out, '\n');
    explain_field(out, "Symptom:", info->symptom);
    explain_field(out, "Fix:", info->fix);
    explain_field(out, "Treated:", kinds[info->kind].treatment);
    explain_field(out, "Evidence:", info->evidence);
    const char *label = "Sources:";
    for (size_t i = 0; i < IR_COUNT_OF(sources); i++) {
        if (strstr(info->evidence, sources[i].tag)) {
            ir_text_printf(out, "  %-*s%s %s\n", LABEL_COLUMNS - 2, label, sources[i].tag,
                           sources[i].source);
            label = "";
        }
    }
}

static void document_rule(struct ir_text *out, const struct ir_rule_info *info)
{
    ir_text_printf(out, "\n### `%s`%s\n\n", info->name, info->disputed ? " (disputed)" : "");
    wrap(out, "", 0, MARKDOWN_COLUMNS, info->statement);
    ir_text_putc(out, '\n');
    if (info->chips != IR_ALL_CHIPS) {
        ir_text_puts(out, "- Chips: ");
        ir_spell_chips(out, info->chips);
        ir_text_putc(out, '\n');
    }
    if (info->routes != IR_ALL_ROUTES) {
        ir_text_puts(out, "- Routes: ");
        ir_spell_routes(out, info->routes);
        ir_text_putc(out, '\n');
    }
    wrap(out, "- Symptom: ", 2, MARKDOWN_COLUMNS, info->symptom);
    wrap(out, "- Fix: ", 2, MARKDOWN_COLUMNS, info->fix);
    wrap(out, "- Evidence: ", 2, MARKDOWN_COLUMNS, info->evidence);
}

void ir_document_rules(struct ir_text *out)
{
    ir_text_puts(out, "# The engine's rules\n\n");
    wrap(out, "", 0, MARKDOWN_COLUMNS,
         "This page is the output of `anec --explain all`, which reads `ir/target/rules.def`. "
         "Apple documents none of these rules, and this project has measured none: each rests on "
         "the public reports that are cited. A rule holds on every chip and route unless it "
         "names some. `--target generic` obeys those of every chip, and `--route private` those of "
         "e5rt and in-memory. A14 to A18 count as M1 to M5 in that order, and A19 and M6 as M5. A "
         "disputed rule is one on which reports disagree. It "
         "is obeyed by default, and `--allow RULE` lifts it.");
    for (enum ir_rule_kind kind = 0; kind < IR_COUNT_OF(kinds); kind++) {
        ir_text_printf(out, "\n## %s\n\n", kinds[kind].title);
        wrap(out, "", 0, MARKDOWN_COLUMNS, kinds[kind].treatment);
        for (enum ir_rule rule = 0; rule < IR_RULE_COUNT; rule++) {
            if (ir_rule_table[rule].kind == kind)
                document_rule(out, &ir_rule_table[rule]);
        }
    }
    ir_text_puts(out, "\n## Sources\n\n");
    for (size_t i = 0; i < IR_COUNT_OF(sources); i++)
        ir_text_printf(out, "- %s %s\n", sources[i].tag, sources[i].source);
}
