#include "ir/print/print.h"

#include "ir/print/op.h"
#include "ir/print/spell.h"

static void print_label(const char *name, struct ir_text *out)
{
    if (ir_is_plain_name(name))
        ir_text_puts(out, name);
    else
        ir_text_quoted(out, name);
}

static void print_binding(const struct ir_names *names, const struct ir_op *op, struct ir_text *out)
{
    ir_text_puts(out, names->by_id[op->id]);
    ir_text_puts(out, ": ");
    ir_text_type(out, op->type);
}

static void print_statement(const struct ir_names *names, const struct ir_op *op,
                            const char *indent, struct ir_text *out)
{
    if (!names->by_id[op->id])
        return;
    ir_text_puts(out, indent);
    print_binding(names, op, out);
    ir_text_puts(out, " = ");
    ir_print_call(names, op, out);
    ir_text_putc(out, '\n');
}

/* The signature holds the inputs up to the first whose name needs quotes. The rest are declared in
 * the body, which keeps their order. */
static void print_sources(const struct ir_names *names, const struct ir_graph *graph,
                          struct ir_text *out)
{
    const struct ir_op *first_in_body = graph->sources->first;
    const char *separator = "";
    ir_text_putc(out, '(');
    for (; first_in_body; first_in_body = first_in_body->next) {
        if (first_in_body->opcode != IR_INPUT)
            continue;
        if (first_in_body->attrs->input.state ||
            strcmp(names->by_id[first_in_body->id], first_in_body->attrs->input.name) != 0)
            break;
        ir_text_puts(out, separator);
        print_binding(names, first_in_body, out);
        separator = ", ";
    }
    ir_text_puts(out, ") {\n");

    bool in_body = false;
    ir_for_each_op (op, graph->sources) {
        in_body |= op == first_in_body;
        if (in_body || op->opcode != IR_INPUT)
            print_statement(names, op, "  ", out);
    }
}

static void print_region(const struct ir_names *names, const struct ir_region *region,
                         struct ir_text *out)
{
    bool is_program = ir_region_is_program(region);
    bool is_block = is_program || (region->kind == IR_REGION_DERIVED && region->first);
    if (is_program) {
        ir_text_puts(out, region->kind == IR_REGION_HOST ? "  host " : "  kernel ");
        print_label(region->name && *region->name ? region->name : "unnamed", out);
        ir_text_puts(out, " {\n");
    } else if (is_block) {
        ir_text_puts(out, "  weights {\n");
    }
    ir_for_each_op (op, region)
        print_statement(names, op, is_block ? "    " : "  ", out);
    if (is_block)
        ir_text_puts(out, "  }\n");
}

/* Likewise, `return` holds the outputs after the last whose name needs quotes. */
static void print_outputs(const struct ir_names *names, const struct ir_region *outputs,
                          struct ir_text *out)
{
    const struct ir_op *last_quoted = outputs->last;
    while (last_quoted && ir_is_plain_name(last_quoted->attrs->output.name))
        last_quoted = last_quoted->prev;

    bool returning = !last_quoted;
    ir_for_each_op (op, outputs) {
        const char *name = op->attrs->output.name, *value = names->by_id[ir_operand(op, 0)->id];
        if (!returning)
            ir_text_puts(out, "  output ");
        else
            ir_text_puts(out, op->prev == last_quoted ? "  return " : ", ");
        print_label(name, out);
        if (!returning || !value || strcmp(name, value) != 0) {
            ir_text_puts(out, " = ");
            ir_text_puts(out, value ? value : "<erased>");
        }
        if (!returning || !op->next)
            ir_text_putc(out, '\n');
        returning |= op == last_quoted;
    }
}

void ir_print(const struct ir_graph *graph, struct ir_text *out)
{
    struct ir_names names;
    if (ir_names_assign(&names, graph)) {
        if (graph->weights_path) {
            ir_text_puts(out, "weights ");
            ir_text_quoted(out, graph->weights_path);
            ir_text_puts(out, "\n\n");
        }
        ir_text_puts(out, "graph ");
        print_label(graph->name, out);
        print_sources(&names, graph, out);
        for (const struct ir_region *region = graph->derived; region != graph->outputs;
             region = region->next)
            print_region(&names, region, out);
        print_outputs(&names, graph->outputs, out);
        ir_text_puts(out, "}\n");
    } else {
        out->failed = true;
    }
    ir_arena_fini(&names.arena);
}
