/* A node's inputs and results, and refusing it. */
#include "compiler/frontend/onnx/importer.h"

void onnx_abandon(struct onnx_node *n)
{
    longjmp(n->escape, 1);
}

/* A model repeats its layers, and each fault needs telling only once. */
static bool is_repeated(struct onnx_node *n, const char *message)
{
    struct onnx_importer *importer = n->importer;
    const char *key =
        ir_arena_printf(&importer->arena, "%s %s", n->proto ? n->proto->op_type : "", message);
    if (key && ir_map_get(&importer->complaints, key))
        return true;
    if (key)
        ir_map_put(&importer->complaints, key, importer);
    return false;
}

void onnx_refuse(struct onnx_node *n, const char *format, ...)
{
    struct ir_text text = {0};
    va_list args;
    va_start(args, format);
    ir_text_vprintf(&text, format, args);
    va_end(args);
    if (is_repeated(n, ir_text_string(&text)))
        n->importer->repeated_errors++;
    else
        ir_report(n->importer->diags, IR_ERROR, n->loc, "%s", ir_text_string(&text));
    ir_text_fini(&text);
    onnx_abandon(n);
}

void *onnx_alloc(struct onnx_node *n, int64_t count, size_t item_bytes)
{
    struct ir_arena *arena = &n->importer->arena;
    bool fits = arena->total_bytes < IR_MAX_GRAPH_BYTES &&
                (uint64_t)count < (IR_MAX_GRAPH_BYTES - arena->total_bytes) / item_bytes;
    void *items = fits ? ir_arena_array(arena, (size_t)count + 1, item_bytes) : NULL;
    if (items)
        return items;
    n->importer->stopped = true;
    if (fits)
        onnx_refuse(n, "out of memory");
    onnx_refuse(n, "importing this takes more than %zu MiB", IR_MAX_GRAPH_BYTES >> 20);
}

struct ir_op *onnx_checked(struct onnx_node *n, struct ir_op *op)
{
    if (op == n->b->graph->poison)
        onnx_abandon(n);
    return op;
}

struct ir_op *onnx_build_list(struct onnx_node *n, enum ir_opcode opcode,
                              const union ir_attrs *attrs, struct ir_op *const *operands)
{
    int count = 0;
    while (operands[count])
        count++;
    return onnx_checked(n, ir_build(n->b, opcode, operands, count, attrs));
}

bool onnx_has(const struct onnx_node *n, int index)
{
    return index >= 0 && index < n->input_count && n->inputs[index] &&
           onnx_count(n->inputs[index]) > 0;
}

bool onnx_wants(const struct onnx_node *n, int output)
{
    return output < n->output_count && *n->proto->outputs[output];
}

struct onnx_value *onnx_input(struct onnx_node *n, int index)
{
    if (index >= n->input_count || !n->inputs[index])
        onnx_refuse(n, "input %d is missing", index);
    if (n->inputs[index]->kind == ONNX_WIDE)
        onnx_refuse(n, "'%s' has %" PRId64 " axes, and the most for this op is %d",
                    n->proto->inputs[index], n->inputs[index]->shape.count, IR_MAX_RANK);
    if (n->inputs[index]->kind != ONNX_TENSOR)
        onnx_refuse(n, "'%s' is a sequence, where a tensor is needed", n->proto->inputs[index]);
    return n->inputs[index];
}

const struct ir_type *onnx_type(struct onnx_node *n, int index)
{
    return &onnx_input(n, index)->type;
}

const struct ir_type *onnx_ranked(struct onnx_node *n, int index, int least, int most)
{
    const struct ir_type *type = onnx_type(n, index);
    if (type->rank < least || type->rank > most)
        onnx_refuse(n, "'%s' is %s, and must have %s %d axes", n->proto->inputs[index],
                    ir_spell_type(type).text,
                    least == most        ? "exactly"
                    : type->rank < least ? "at least"
                                         : "at most",
                    type->rank < least ? least : most);
    return type;
}

struct ir_op *onnx_operand(struct onnx_node *n, int index)
{
    return onnx_op_of(n, onnx_input(n, index));
}

struct ir_op *onnx_optional(struct onnx_node *n, int index)
{
    return onnx_has(n, index) ? onnx_operand(n, index) : NULL;
}

struct ir_op *onnx_parameter(struct onnx_node *n, int index)
{
    if (index >= n->op->inputs.least && !onnx_has(n, index))
        return NULL;
    return onnx_weight_of(n, onnx_input(n, index));
}

void onnx_return_value(struct onnx_node *n, int output, struct onnx_value *value)
{
    if (output < n->output_count)
        n->outputs[output] = value;
}

void onnx_return_at(struct onnx_node *n, int output, struct ir_op *op)
{
    enum ir_dtype dtype = onnx_checked(n, op)->type->dtype;
    enum ir_storage element = dtype == IR_I32 ? IR_STORE_I64 : ir_storage_of(dtype);
    for (int i = n->input_count; i-- > 0;)
        if (n->inputs[i] && n->inputs[i]->kind == ONNX_TENSOR && n->inputs[i]->type.dtype == dtype)
            element = n->inputs[i]->element;
    onnx_return_value(n, output, onnx_value_of(n, op, element));
}

void onnx_return(struct onnx_node *n, struct ir_op *op)
{
    onnx_return_at(n, 0, op);
}

int onnx_axis(struct onnx_node *n, int64_t axis, int rank)
{
    if (n->merged.count && axis < 0)
        axis += ONNX_WIDE_HEAD + n->merged.count;
    if (n->merged.count && (axis < 0 || axis >= ONNX_WIDE_HEAD))
        onnx_refuse(n, "of more than %d axes, it can work only on the first %d", IR_MAX_RANK,
                    ONNX_WIDE_HEAD);
    if (axis < -rank || axis >= rank)
        onnx_refuse(n, "there is no axis %" PRId64 " among %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}
