#include "passes/common/ports.h"

#include <fnmatch.h>
#include <stdlib.h>

enum { MAX_JOIN_NESTING = 16 };

struct ordered_port {
    uint64_t position;
    struct ir_op *op;
};

struct ir_op *pass_copy(struct pass_context *cx, struct ir_op *value)
{
    if (value->type->dtype == IR_BOOL)
        return ir_cast(cx->b, ir_cast(cx->b, value, IR_F16), IR_BOOL);
    if (value->opcode == IR_FLOOR || value->opcode == IR_CEIL || value->opcode == IR_ROUND)
        return ir_with_number(cx->b, IR_ADD, value, 0); /* round-scale */
    return ir_with_number(cx->b, IR_MUL, value, 1);
}

bool pass_is_copy(const struct ir_op *op)
{
    double number;
    return (op->opcode == IR_MUL || op->opcode == IR_ADD) &&
           ir_is_splat(ir_operand(op, 1), &number) && number == (op->opcode == IR_MUL);
}

static void find_weight_inputs(struct pass_context *cx)
{
    bool *chosen = cx->weight_inputs = pass_alloc(cx, cx->graph->op_id_limit, sizeof *chosen);
    if (!chosen)
        return;
    ir_for_each_op (op, cx->graph->sources)
        for (size_t i = 0; op->opcode == IR_WEIGHT && i < cx->options->weight_input_count; i++)
            chosen[op->id] |=
                fnmatch(cx->options->weight_inputs[i], op->attrs->weight.name, 0) == 0;
    ir_for_each_op (op, cx->graph->derived)
        for (int i = 0; i < op->operand_count; i++)
            chosen[op->id] |= chosen[ir_operand(op, i)->id];
}

bool pass_is_weight_input(struct pass_context *cx, const struct ir_op *value)
{
    if (cx->options->weight_input_count && !cx->weight_inputs)
        find_weight_inputs(cx);
    return cx->weight_inputs && value->id < cx->first_new_id && cx->weight_inputs[value->id];
}

static bool fits_a_kernel(const struct pass_context *cx, const struct ir_op *value)
{
    for (int i = 0; i < value->type->rank; i++)
        if (value->type->dims[i] > ir_target_max_axis(cx->target))
            return false;
    return value->type->dtype == IR_F16 && value->type->rank <= IR_MAX_ENGINE_RANK &&
           !ir_is_static(value);
}

/* MIL has no empty program, so a graph that computes nothing copies its first output. */
static void ensure_a_program(struct pass_context *cx)
{
    ir_for_each_region (region, cx->graph)
        if (ir_region_is_program(region) && region->first)
            return;
    struct ir_op *output = cx->graph->outputs->first;
    if (!output)
        return;
    struct ir_op *value = ir_operand(output, 0);
    ir_build_before(cx->b, output);
    cx->b->before = NULL;
    cx->b->region =
        ir_region_create(cx->graph, fits_a_kernel(cx, value) ? IR_REGION_KERNEL : IR_REGION_HOST,
                         "main", cx->graph->outputs);
    if (cx->b->region)
        ir_use_set(&output->operands[0], pass_copy(cx, value));
    cx->changed = true;
}

struct ir_op *pass_port_in(struct pass_context *cx, struct ir_region *program, struct ir_op *value)
{
    struct ir_op *port = pass_table_get(&cx->notes, value);
    if (port && port->region == program)
        return port;
    struct ir_builder b = {cx->graph, cx->b->diags, program, program->first, value->loc};
    union ir_attrs attrs = {.port_in = {"i0", value->type->dtype, ir_shape_of(value->type),
                                        ir_row_length(value->type), 0}};
    port = ir_build(&b, IR_PORT_IN, &value, 1, &attrs);
    pass_table_set(cx, &cx->notes, value, port);
    cx->changed = true;
    return port;
}

static struct ir_op *port_out(struct pass_context *cx, struct ir_op *value)
{
    struct ir_op *port = pass_table_get(&cx->notes, value);
    if (port)
        return port;
    struct ir_builder b = {cx->graph, cx->b->diags, value->region, NULL, value->loc};
    union ir_attrs attrs = {.port_out = {"o0", value->type->dtype, ir_shape_of(value->type),
                                         ir_row_length(value->type), 0}};
    port = ir_build(&b, IR_PORT_OUT, &value, 1, &attrs);
    port->name = value->name;
    pass_table_set(cx, &cx->notes, value, port);
    cx->changed = true;
    return port;
}

/* Gives the values that an op reads from other programs a way out of them. */
static void open_exits_for(struct pass_context *cx, struct ir_op *op, int join_depth)
{
    for (int i = 0; i < op->operand_count; i++) {
        struct ir_op *value = ir_operand(op, i);
        if (value->region == op->region && value->opcode != IR_JOIN)
            continue;
        if (value->opcode == IR_JOIN && join_depth > 0 && !pass_table_get(&cx->notes, value)) {
            pass_table_set(cx, &cx->notes, value, value);
            open_exits_for(cx, value, join_depth - 1);
        } else if (value->region && ir_region_is_program(value->region) &&
                   value->opcode != IR_PORT_OUT) {
            ir_use_set(&op->operands[i], port_out(cx, value));
        }
    }
}

static void open_entries_for(struct pass_context *cx, struct ir_op *op)
{
    if (!ir_region_is_program(op->region) || op->opcode == IR_PORT_IN)
        return;
    for (int i = 0; i < op->operand_count; i++) {
        struct ir_op *value = ir_operand(op, i);
        if (value->region != op->region && !ir_is_static(value))
            ir_use_set(&op->operands[i], pass_port_in(cx, op->region, value));
    }
}

static bool reads_another_region(const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (ir_operand(op, i)->region != op->region)
            return true;
    return false;
}

void pass_amend_port(struct pass_context *cx, struct ir_op *port, const union ir_attrs *attrs)
{
    ir_op_amend(cx->graph, port, attrs);
    cx->changed = true;
}

static int by_position(const void *a, const void *b)
{
    uint64_t x = ((const struct ordered_port *)a)->position;
    uint64_t y = ((const struct ordered_port *)b)->position;
    return (x > y) - (x < y);
}

/* The engine binds ports in the sorted order of their names, so all have as many digits. */
static void name_port(struct pass_context *cx, struct ir_op *port, size_t index, size_t count)
{
    int digits = 3;
    for (size_t rest = (count - 1) / 1000; rest; rest /= 10)
        digits++;
    char name[24] = {port->opcode == IR_PORT_IN ? 'i' : 'o'};
    for (; digits > 0; digits--, index /= 10)
        name[digits] = (char)('0' + index % 10);
    union ir_attrs attrs = *port->attrs;
    const char **field = port->opcode == IR_PORT_IN ? &attrs.port_in.name : &attrs.port_out.name;
    if (strcmp(*field, name) != 0) {
        *field = name;
        pass_amend_port(cx, port, &attrs);
    }
}

/* Inputs go in the order of their values' definitions; outputs stay as they were opened. */
static void order_ports(struct pass_context *cx, struct ordered_port *ports, size_t count)
{
    struct ir_region *program = ports->op->region;
    bool inputs = ports->op->opcode == IR_PORT_IN;
    qsort(ports, count, sizeof *ports, by_position);
    for (size_t i = 0; i < count; i++) {
        size_t index = inputs ? count - 1 - i : i;
        struct ir_op *port = ports[index].op;
        if (port != program->first || !inputs)
            ir_op_move(port, program, inputs ? program->first : NULL);
        name_port(cx, port, index, count);
    }
}

static void order_each_program(struct pass_context *cx, struct ordered_port *ports, size_t count)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && ports[end].op->region == ports[first].op->region)
            end++;
        order_ports(cx, &ports[first], end - first);
    }
}

void pass_order_ports(struct pass_context *cx)
{
    uint32_t *positions = pass_alloc(cx, cx->graph->op_id_limit, sizeof *positions), count = 0;
    if (!positions || cx->graph->arena.failed)
        return;
    IR_VEC(struct ordered_port) inputs = {0}, outputs = {0};
    bool ok = true;
    ir_for_each_region (region, cx->graph) {
        ir_for_each_op (op, region) {
            /* The caller's inputs come before any weight that has a port. */
            positions[op->id] = count++ | (ir_is_static(op) ? UINT32_C(1) << 31 : 0);
            if (op->opcode == IR_PORT_IN) {
                uint64_t source = positions[ir_operand(op, 0)->id];
                ok &= ir_vec_push(&inputs, (struct ordered_port){source << 32 | count, op});
            } else if (op->opcode == IR_PORT_OUT) {
                ok &= ir_vec_push(&outputs, (struct ordered_port){count, op});
            }
        }
    }
    if (!ok)
        pass_out_of_memory(cx);
    order_each_program(cx, inputs.items, inputs.count);
    order_each_program(cx, outputs.items, outputs.count);
    free(inputs.items);
    free(outputs.items);
}

void pass_open_ports(struct pass_context *cx)
{
    ensure_a_program(cx);
    ir_for_each_op (output, cx->graph->outputs)
        open_exits_for(cx, output, MAX_JOIN_NESTING);
    ir_for_each_region (region, cx->graph) {
        ir_for_each_op (op, region) {
            if (reads_another_region(op)) {
                open_exits_for(cx, op, 0);
                open_entries_for(cx, op);
            }
        }
    }
    pass_order_ports(cx);
}

struct ir_op *pass_first_port_out(const struct ir_region *program)
{
    struct ir_op *port = program->last;
    while (port->prev && port->prev->opcode == IR_PORT_OUT)
        port = port->prev;
    return port;
}

struct ir_op **pass_list_ports(struct pass_context *cx, const struct ir_region *program)
{
    struct ir_op *const firsts[] = {program->first, pass_first_port_out(program)};
    const enum ir_opcode opcodes[] = {IR_PORT_IN, IR_PORT_OUT};
    size_t count = 0;
    for (int side = 0; side < 2; side++)
        for (struct ir_op *op = firsts[side]; ir_defined_by(op, opcodes[side]); op = op->next)
            count++;
    struct ir_op **ports = pass_alloc_ops(cx, count + 1), **end = ports;
    for (int side = 0; ports && side < 2; side++)
        for (struct ir_op *op = firsts[side]; ir_defined_by(op, opcodes[side]); op = op->next)
            *end++ = op;
    return ports;
}
