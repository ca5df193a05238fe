/* A node for each op, labelled with its name, its call and its type, and a cluster for each
 * block. Values that are known before a run are grey. */
#include "ir/print/op.h"
#include "ir/print/print.h"
#include "ir/print/spell.h"

enum { MAX_LINE_BYTES = 64 };

struct drawing {
    struct ir_names names;
    struct ir_text line; /* Of a label, before it is escaped. */
    struct ir_text *out;
};

/* Moves `line` into the label. Graphviz reads both backslash escapes and entities there. */
static void flush_line(struct drawing *d, const char *after)
{
    const char *line = ir_text_string(&d->line);
    for (size_t i = 0; line[i]; i++) {
        if (i >= MAX_LINE_BYTES && ((unsigned char)line[i] & 0xc0) != 0x80) {
            ir_text_puts(d->out, "...");
            break;
        }
        if (line[i] == '"' || line[i] == '\\')
            ir_text_putc(d->out, '\\');
        ir_text_append(d->out, (unsigned char)line[i] < ' ' ? " " : &line[i], 1);
        if (line[i] == '&')
            ir_text_puts(d->out, "amp;");
    }
    ir_text_puts(d->out, after);
    d->line.length = 0;
}

static void put_node_id(struct ir_text *out, const struct ir_op *op)
{
    ir_text_putc(out, 'n');
    ir_text_int(out, op->id);
}

static const char *style_of(const struct ir_op *op)
{
    if (op->opcode == IR_INPUT || op->opcode == IR_OUTPUT)
        return ", shape=ellipse, fillcolor=\"#fff2cc\"";
    if (ir_opcode_is(op->opcode, IR_OP_PORT | IR_OP_GLUE))
        return ", style=\"filled,dashed\"";
    return ir_is_static(op) ? ", fillcolor=\"#eeeeee\"" : "";
}

static void put_heading(struct drawing *d, const struct ir_op *op)
{
    if (op->opcode == IR_INPUT) {
        ir_text_puts(&d->line, op->attrs->input.name);
    } else if (op->opcode == IR_OUTPUT) {
        ir_text_puts(&d->line, op->attrs->output.name);
    } else if (op->opcode == IR_WEIGHT) {
        ir_text_printf(&d->line, "weight %s", op->attrs->weight.name);
    } else {
        ir_text_puts(&d->line, d->names.by_id[op->id]);
        ir_text_puts(&d->line, " = ");
        if (op->opcode == IR_CONST && op->type->rank > 0)
            ir_text_puts(&d->line, "const");
        else
            ir_print_call(&d->names, op, &d->line);
    }
}

static void draw_node(struct drawing *d, const struct ir_op *op, const char *indent)
{
    if (!d->names.by_id[op->id] && op->opcode != IR_OUTPUT)
        return;
    ir_text_puts(d->out, indent);
    put_node_id(d->out, op);
    ir_text_puts(d->out, " [label=\"");
    put_heading(d, op);
    flush_line(d, "\\n");
    ir_text_type(&d->line, op->type);
    flush_line(d, "\"");
    ir_text_puts(d->out, style_of(op));
    ir_text_puts(d->out, "];\n");
}

static void draw_region(struct drawing *d, const struct ir_region *region)
{
    bool is_program = ir_region_is_program(region), on_host = region->kind == IR_REGION_HOST;
    if (is_program) {
        ir_text_printf(d->out, "  subgraph cluster_%u {\n    label=\"", region->id);
        ir_text_printf(&d->line, "%s %s", on_host ? "host" : "kernel",
                       region->name ? region->name : "");
        flush_line(d, "\";\n");
        ir_text_printf(d->out, "    style=\"filled,rounded\"; fillcolor=\"%s\";\n",
                       on_host ? "#e2f0d9" : "#deebf7");
    }
    ir_for_each_op (op, region)
        draw_node(d, op, is_program ? "    " : "  ");
    if (is_program)
        ir_text_puts(d->out, "  }\n");
}

static void draw_edges(struct drawing *d, const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        if (ir_is_written_inline(op, i))
            continue;
        ir_text_puts(d->out, "  ");
        put_node_id(d->out, ir_operand(op, i));
        ir_text_puts(d->out, " -> ");
        put_node_id(d->out, op);
        ir_text_puts(d->out, ";\n");
    }
}

void ir_print_dot(const struct ir_graph *graph, struct ir_text *out)
{
    struct drawing d = {.out = out};
    if (ir_names_assign(&d.names, graph)) {
        ir_text_puts(out, "digraph \"");
        ir_text_puts(&d.line, graph->name);
        flush_line(&d, "\" {\n  fontname=Helvetica; labeljust=l; ranksep=0.25;\n"
                       "  node [fontname=Helvetica, fontsize=11, shape=box, style=filled, "
                       "fillcolor=white];\n");
        ir_for_each_region (region, graph)
            draw_region(&d, region);
        ir_for_each_region (region, graph)
            ir_for_each_op (op, region)
                draw_edges(&d, op);
        ir_text_puts(out, "}\n");
    } else {
        out->failed = true;
    }
    out->failed |= d.line.failed;
    ir_text_fini(&d.line);
    ir_arena_fini(&d.names.arena);
}
