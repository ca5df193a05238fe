/* Puts every port of a kernel in the one form on which all reports agree: fp16, rank 4, rows that
 * fill whole 64-byte lines [row-stride], and one surface size for the whole program.
 *
 * The port ops record how the caller's tensor maps onto that form, and the runtime converts. In
 * the kernel, a slice cuts the padding off before any other op, so whatever it holds never
 * reaches arithmetic. */
#include "ir/support/integers.h"
#include "passes/common/ports.h"
#include "passes/pass.h"

enum { PORT_RANK = 4, ROW_MULTIPLE = IR_ROW_ALIGNMENT_BYTES / 2 };

enum { LARGE_PORT_ELEMENTS = 1 << 19, LONGEST_MERGED_ROW = 16384 };

/* On a route whose buffers are dense, any shape that the engine can hold will do. */
static bool keeps_shape(const struct pass_context *cx, const struct ir_type *type)
{
    if (pass_obeys(cx, IR_RULE_ROW_STRIDE))
        return type->rank == PORT_RANK && type->dims[3] % ROW_MULTIPLE == 0;
    return type->rank > 0 && type->rank <= IR_MAX_ENGINE_RANK;
}

static int64_t padded(const struct pass_context *cx, int64_t width)
{
    if (!pass_obeys(cx, IR_RULE_ROW_STRIDE))
        return width;
    return (width + ROW_MULTIPLE - 1) / ROW_MULTIPLE * ROW_MULTIPLE;
}

/* Where padding would make a large port more than twice its size, its rows take in as much of the
 * axes before them as they can. */
static void lengthen_rows(const struct pass_context *cx, struct ir_ints *view, int64_t count)
{
    int64_t *width = &view->at[PORT_RANK - 1];
    if (count / *width * ROW_MULTIPLE < LARGE_PORT_ELEMENTS)
        return;
    for (int axis = PORT_RANK - 2; axis >= 0 && padded(cx, *width) > 2 * *width; axis--) {
        int64_t factor = ir_min(view->at[axis], LONGEST_MERGED_ROW / *width);
        while (view->at[axis] % factor != 0)
            factor--;
        view->at[axis] /= factor;
        *width *= factor;
        if (view->at[axis] > 1)
            return;
    }
}

/* The same elements at rank 4. A last axis of 1 would be padded 32-fold, so it is dropped. */
static struct ir_ints port_view(const struct pass_context *cx, const struct ir_type *type)
{
    struct ir_ints shape = ir_shape_of(type), view = IR_INTS(1, 1, 1, 1);
    if (keeps_shape(cx, type))
        return shape;
    while (shape.count > 0 && shape.at[shape.count - 1] == 1)
        shape.count--;
    while (shape.count > PORT_RANK) {
        int merged = 0;
        for (int i = 1; i + 1 < shape.count; i++)
            if (shape.at[i] * shape.at[i + 1] < shape.at[merged] * shape.at[merged + 1])
                merged = i;
        shape.at[merged] *= shape.at[merged + 1];
        shape.count--;
        for (int i = merged + 1; i < shape.count; i++)
            shape.at[i] = shape.at[i + 1];
    }
    for (int i = 0; i < shape.count; i++)
        view.at[PORT_RANK - shape.count + i] = shape.at[i];
    lengthen_rows(cx, &view, ir_type_count(type));
    return view;
}

/* The port converts, so the casts that did are spared. */
static void replace_input(struct pass_context *cx, struct ir_op *port, struct ir_op *narrow)
{
    struct ir_op *wide = ir_cast(cx->b, narrow, port->type->dtype);
    ir_for_each_use (use, port) {
        struct ir_op *cast = use->user;
        if (cast->opcode == IR_CAST) {
            ir_replace(cast, ir_cast(cx->b, narrow, cast->type->dtype));
            ir_op_erase(cast);
        }
    }
    ir_replace(port, wide);
    ir_op_erase(port);
    if (!wide->uses && wide != narrow)
        ir_op_erase(wide);
}

/* Each of these two builds ahead of the old port, and returns the new one. */
static struct ir_op *reshape_input(struct pass_context *cx, struct ir_op *port)
{
    union ir_attrs attrs = *port->attrs;
    struct ir_ints view = port_view(cx, port->type);
    int64_t width = view.at[view.count - 1];
    attrs.port_in.dtype = IR_F16;
    attrs.port_in.view = view;
    attrs.port_in.width = padded(cx, width);
    struct ir_op *x = ir_operand(port, 0);
    struct ir_op *uniform = ir_build(cx->b, IR_PORT_IN, &x, 1, &attrs);
    x = ir_reshape(cx->b, ir_slice(cx->b, uniform, -1, 0, width), ir_shape_of(port->type));
    replace_input(cx, port, x);
    return uniform;
}

static struct ir_op *reshape_output(struct pass_context *cx, struct ir_op *port)
{
    struct ir_op *x = ir_operand(port, 0), *cast = pass_inner(port, 0, IR_CAST);
    if (cast && ir_operand(cast, 0)->type->dtype == IR_F16 &&
        ir_operand(cast, 0)->region == port->region)
        x = ir_operand(cast, 0);
    union ir_attrs attrs = *port->attrs;
    struct ir_ints view = port_view(cx, x->type);
    int64_t width = view.at[view.count - 1];
    attrs.port_out.width = width;

    x = ir_reshape(cx->b, ir_cast(cx->b, x, IR_F16), view);
    x = ir_pad(cx->b, x, view.count - 1, 0, padded(cx, width) - width, 0);
    struct ir_op *uniform = ir_build(cx->b, IR_PORT_OUT, &x, 1, &attrs);
    pass_replace(cx, port, uniform);
    return uniform;
}

/* The type that the program sees. */
static const struct ir_type *inner_type(const struct ir_op *port)
{
    return port->opcode == IR_PORT_IN ? port->type : ir_operand(port, 0)->type;
}

/* A port that was written with padding of its own is the author's affair, and the last check's. */
static bool needs_reshaping(const struct pass_context *cx, const struct ir_op *port)
{
    return (inner_type(port)->dtype != IR_F16 || !keeps_shape(cx, inner_type(port))) &&
           ir_type_count(port->type) == ir_type_count(ir_operand(port, 0)->type);
}

static void reshape_ports(struct pass_context *cx, struct ir_op **ports)
{
    for (; *ports; ports++) {
        struct ir_op *op = *ports;
        if (!needs_reshaping(cx, op))
            continue;
        const struct ir_type *before = inner_type(op);
        ir_build_before(cx->b, op);
        op = *ports = op->opcode == IR_PORT_IN ? reshape_input(cx, op) : reshape_output(cx, op);
        if (op == cx->graph->poison)
            return;
        if (cx->options->diags->remarks)
            pass_remark(cx, op->loc, "%s crosses its port as %s", ir_spell_type(before).text,
                        ir_spell_type(inner_type(op)).text);
        cx->changed = true;
    }
}

static void size_surfaces(struct pass_context *cx, struct ir_op *const *ports)
{
    int64_t size_bytes = IR_MIN_SURFACE_BYTES;
    for (struct ir_op *const *port = ports; *port; port++)
        size_bytes = ir_max(size_bytes, (int64_t)ir_type_bytes(inner_type(*port)));
    for (; *ports; ports++) {
        union ir_attrs attrs = *(*ports)->attrs;
        int64_t *field = (*ports)->opcode == IR_PORT_IN ? &attrs.port_in.surface_bytes
                                                        : &attrs.port_out.surface_bytes;
        if (*field != size_bytes) {
            *field = size_bytes;
            pass_amend_port(cx, *ports, &attrs);
        }
    }
}

static void run(struct pass_context *cx)
{
    pass_open_ports(cx);
    int errors_before = cx->b->diags->error_count;
    ir_for_each_region (region, cx->graph) {
        struct ir_op **ports = region->kind == IR_REGION_KERNEL && pass_has_ports(region)
                                   ? pass_list_ports(cx, region)
                                   : NULL;
        if (ports)
            reshape_ports(cx, ports);
        if (cx->graph->arena.failed || cx->b->diags->error_count > errors_before)
            return;
        if (ports)
            size_surfaces(cx, ports);
    }
    if (cx->changed)
        pass_order_ports(cx);
}

const struct pass pass_iosurface_uniform = {
    "iosurface-uniform", "Makes a kernel's ports fp16 and rank 4, with whole rows and one size.",
    .required = true, .run = run};
