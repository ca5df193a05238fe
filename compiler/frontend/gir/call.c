/* Evaluates the arguments of a call, and hands them to whatever is called. */
#include "compiler/frontend/gir/call.h"

#include "ir/support/suggest.h"

struct gir_value gir_evaluate_setting(struct gir_elaborator *e, const struct gir_node *node)
{
    struct gir_value value = gir_evaluate(e, node);
    const struct gir_meanings *meanings = node->kind == GIR_NAME ? node->symbol->meanings : NULL;
    if (value.kind == GIR_IS_TENSOR && meanings && meanings->predefined.kind != GIR_IS_NOTHING)
        return meanings->predefined;
    return value;
}

static const char *next_word(const char *words)
{
    words += strcspn(words, " ");
    return words + (*words == ' ');
}

int gir_find_word(const char *words, const char *word)
{
    size_t length = strlen(word);
    for (int index = 0; *words; words = next_word(words), index++)
        if (strncmp(words, word, length) == 0 && (!words[length] || words[length] == ' '))
            return index;
    return -1;
}

void gir_report_unknown_argument(struct gir_elaborator *e, const struct gir_call *call,
                                 const struct gir_node *named, const char *words,
                                 const struct ir_attr_set *attrs)
{
    struct ir_suggestion suggestion = {.typed = named->symbol->name};
    struct ir_arena scratch = {0};
    struct ir_text known = {0};
    for (; *words; words = next_word(words)) {
        const char *word = ir_arena_strndup(&scratch, words, strcspn(words, " "));
        ir_suggest(&suggestion, word ? word : "");
        ir_text_printf(&known, "%s%s", known.length ? ", " : "; it takes ", word ? word : "");
    }
    for (int i = 0; attrs && i < attrs->count; i++) {
        ir_suggest(&suggestion, attrs->fields[i].name);
        ir_text_printf(&known, "%s%s", known.length ? ", " : "; it takes ", attrs->fields[i].name);
    }
    gir_report_unknown(&e->unit->reporter, gir_loc(e, named), suggestion.best,
                       "'%s' has no %s '%s'%s", call->name, attrs ? "attribute" : "argument",
                       suggestion.typed, suggestion.best ? "" : ir_text_string(&known));
    ir_text_fini(&known);
    ir_arena_fini(&scratch);
}

struct gir_value gir_report_missing(struct gir_elaborator *e, const struct gir_call *call,
                                    const char *words, int index)
{
    while (index-- > 0)
        words = next_word(words);
    return gir_error(e, call->node, "'%s' needs its argument '%.*s'", call->name,
                     (int)strcspn(words, " "), words);
}

bool gir_fill_slot(struct gir_elaborator *e, struct gir_argument *slot, struct gir_argument named)
{
    if (slot->node) {
        gir_error(e, named.node, "'%s' is given twice", named.node->symbol->name);
        return false;
    }
    *slot = (struct gir_argument){named.value, named.node->first};
    return true;
}

/* Leaves the arguments on the stack. */
static bool evaluate_arguments(struct gir_elaborator *e, struct gir_call *call)
{
    bool ok = true;
    gir_for_each (node, call->node->first) {
        bool named = node->kind == GIR_NAMED;
        bool setting = named && gir_find_word("dtype init", node->symbol->name) >= 0;
        struct gir_value value =
            setting ? gir_evaluate_setting(e, node->first) : gir_evaluate(e, node);
        if (!named && call->positional_count++ < call->count && ok) {
            gir_error(e, node, "an argument without a name cannot follow one with a name");
            ok = false;
        }
        ok &= gir_push_argument(e, (struct gir_argument){value, node});
        call->count++;
    }
    return ok;
}

static bool is_callable(const struct gir_symbol *symbol, uint32_t frame)
{
    (void)frame;
    const struct gir_meanings *meanings = symbol->meanings;
    return meanings && (meanings->func.node || meanings->builtin || meanings->op);
}

/* In its own body, a func of one of these names wraps the op. Any other func calls itself, so that
 * a new op changes the meaning of no program. */
static const char wrappable[] =
    "input weight const normal split grad floor ceil len shape dtype add sub mul div pow maximum "
    "minimum greater less equal select neg abs exp log sqrt rsqrt tanh sigmoid relu silu erf gelu "
    "clip cast sin cos reduce_sum reduce_mean reduce_max softmax rms_norm layer_norm conv "
    "conv_transpose matmul linear sdpa reshape transpose tile pad slice concat gather scatter_add "
    "range port_in port_out join part";

/* A func hides an op of its name. */
static struct gir_value dispatch(struct gir_elaborator *e, const struct gir_call *call)
{
    const struct gir_meanings *meanings = call->node->symbol->meanings;
    if (!is_callable(call->node->symbol, 0)) {
        gir_report_unknown(&e->unit->reporter, gir_loc(e, call->node),
                           gir_nearest(e->unit, call->name, is_callable, 0),
                           "unknown op or func '%s'", call->name);
        return GIR_ERROR;
    }
    bool wraps = e->frame.func && meanings->func.node == e->frame.func &&
                 gir_find_word(wrappable, call->name) >= 0;
    if (meanings->func.node && !wraps)
        return gir_inline_func(e, call, meanings->func);
    if (meanings->builtin)
        return gir_call_builtin(e, call, meanings->builtin);
    return gir_call_op(e, call, (enum ir_opcode)(meanings->op - ir_op_table));
}

struct gir_value gir_evaluate_call(struct gir_elaborator *e, const struct gir_node *node)
{
    size_t base = e->arguments.count;
    struct gir_call call = {.node = node, .name = node->symbol->name};
    struct gir_value result = GIR_ERROR;
    if (evaluate_arguments(e, &call)) {
        call.arguments = call.count ? &e->arguments.items[base] : NULL;
        result = dispatch(e, &call);
    }
    e->arguments.count = base;
    return result;
}
