/* A node's attributes. None is ever ignored: a name or a mode that the op's row does not list is
 * refused, and so is a value of the wrong type. */
#include "compiler/frontend/onnx/importer.h"

static const OnnxPb__Attribute *find(const struct onnx_node *n, const char *name)
{
    for (int i = 0; i < n->attribute_count; i++)
        if (strcmp(n->attributes[i].name, name) == 0)
            return n->attributes[i].proto;
    return NULL;
}

/* In a function, an attribute may stand for one of the call's. NULL if that was not given. */
static const OnnxPb__Attribute *resolve(struct onnx_node *n, const OnnxPb__Attribute *attribute)
{
    const struct onnx_node *caller = n->scope->caller;
    if (!*attribute->reference)
        return attribute;
    if (!caller)
        onnx_refuse(n, "attribute '%s' refers to a function's, outside any", attribute->name);
    const OnnxPb__Attribute *given = find(caller, attribute->reference);
    for (size_t i = 0; !given && i < caller->function->n_defaults; i++)
        if (strcmp(caller->function->defaults[i]->name, attribute->reference) == 0)
            given = caller->function->defaults[i];
    if (given && given->has_graph)
        onnx_refuse(n, "a subgraph cannot be passed to a function");
    return given;
}

/* What follows the name in the row's list: its modes after '=', or the next name. Else NULL. */
static const char *listed(const struct onnx_op *op, const char *name)
{
    for (const char *at = op->attributes ? op->attributes : ""; *at; at += *at == ' ') {
        size_t length = strcspn(at, " =");
        if (length == strlen(name) && strncmp(at, name, length) == 0)
            return at + length;
        at += strcspn(at, " ");
    }
    return NULL;
}

void onnx_check_attributes(struct onnx_node *n)
{
    enum { MAX_ATTRIBUTES = 256 };
    if (n->proto->n_attributes > MAX_ATTRIBUTES ||
        (n->function && n->function->n_defaults > MAX_ATTRIBUTES))
        onnx_refuse(n, "it has more than %d attributes", MAX_ATTRIBUTES);
    n->attributes = onnx_alloc(n, (int64_t)n->proto->n_attributes, sizeof *n->attributes);
    for (size_t i = 0; i < n->proto->n_attributes; i++) {
        const char *name = n->proto->attributes[i]->name;
        const OnnxPb__Attribute *attribute = resolve(n, n->proto->attributes[i]);
        if (!attribute)
            continue;
        if (find(n, name))
            onnx_refuse(n, "attribute '%s' is given twice", name);
        n->attributes[n->attribute_count++] = (struct onnx_attribute){name, attribute};
        if (n->function)
            continue;
        const char *modes = listed(n->op, name);
        if (!modes)
            onnx_refuse(n, "attribute '%s' of %s is not supported", name, n->op->name);
        if (*modes == '=')
            onnx_mode(n, name);
    }
}

const OnnxPb__Attribute *onnx_attribute(struct onnx_node *n, const char *name,
                                        enum onnx_attribute_type type)
{
    static const char *const descriptions[] = {[ONNX_REAL] = "a float",
                                               [ONNX_INTEGER] = "an integer",
                                               [ONNX_TEXT] = "a string",
                                               [ONNX_TENSOR_ATTRIBUTE] = "a tensor",
                                               [ONNX_GRAPH] = "a graph",
                                               [ONNX_REALS] = "a list of floats",
                                               [ONNX_INTEGERS] = "a list of integers",
                                               [ONNX_TEXTS] = "a list of strings"};
    const OnnxPb__Attribute *attribute = find(n, name);
    if (attribute &&
        (attribute->type != (int)type || (type == ONNX_TENSOR_ATTRIBUTE && !attribute->tensor)))
        onnx_refuse(n, "attribute '%s' must be %s", name, descriptions[type]);
    return attribute;
}

int64_t onnx_int(struct onnx_node *n, const char *name, int64_t fallback)
{
    const OnnxPb__Attribute *attribute = onnx_attribute(n, name, ONNX_INTEGER);
    return attribute ? attribute->integer : fallback;
}

int64_t onnx_size(struct onnx_node *n, const char *name)
{
    int64_t size = onnx_int(n, name, 0);
    if (size < 1 || size > IR_MAX_DIM)
        onnx_refuse(n, "it needs an attribute '%s' from 1 to %d", name, IR_MAX_DIM);
    return size;
}

double onnx_real(struct onnx_node *n, const char *name, double fallback)
{
    const OnnxPb__Attribute *attribute = onnx_attribute(n, name, ONNX_REAL);
    return attribute ? attribute->real : fallback;
}

const char *onnx_text(struct onnx_node *n, ProtobufCBinaryData text)
{
    struct onnx_span span = onnx_span_of(text);
    return memcpy(onnx_alloc(n, (int64_t)span.size_bytes + 1, 1), span.bytes, span.size_bytes);
}

enum ir_storage onnx_element(struct onnx_node *n, const char *name, enum ir_storage fallback)
{
    struct ir_error err;
    int64_t code = onnx_int(n, name, 0);
    if ((code || fallback == IR_STORE_UNKNOWN) && !onnx_element_type(code, &fallback, &err))
        onnx_refuse(n, "%s", err.message);
    return fallback;
}

int onnx_mode(struct onnx_node *n, const char *name)
{
    const OnnxPb__Attribute *attribute = onnx_attribute(n, name, ONNX_TEXT);
    if (!attribute)
        return 0;
    const char *mode = onnx_text(n, attribute->text), *first = listed(n->op, name), *at = first;
    for (int index = 0; *at == '=' || *at == '|'; index++) {
        size_t length = strcspn(++at, " |");
        if (length == strlen(mode) && strncmp(at, mode, length) == 0)
            return index;
        at += length;
    }
    onnx_refuse(n, "%s '%s' of %s is not supported, only %.*s", name, mode, n->op->name,
                (int)(at - first - 1), first + 1);
}

struct onnx_list onnx_list(struct onnx_node *n, int index, const char *name)
{
    const OnnxPb__Attribute *attribute = name ? onnx_attribute(n, name, ONNX_INTEGERS) : NULL;
    if (!onnx_has(n, index))
        return attribute ? (struct onnx_list){(int64_t)attribute->n_integers, attribute->integers}
                         : (struct onnx_list){0};
    if (attribute)
        onnx_refuse(n, "'%s' is given both as an attribute and as an input", name);
    const struct onnx_value *value = onnx_known(n, index);
    if (value->type.dtype != IR_I32)
        onnx_refuse(n, "'%s' must hold integers", n->proto->inputs[index]);
    int64_t count = onnx_count(value), *numbers = onnx_alloc(n, count, sizeof *numbers);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = onnx_int_at(value, i);
    return (struct onnx_list){count, numbers};
}

struct ir_ints onnx_axes(struct onnx_node *n, struct onnx_list list, int rank)
{
    struct ir_ints axes = {0};
    unsigned seen = 0;
    for (int64_t i = 0; i < list.count; i++) {
        int axis = onnx_axis(n, list.at[i], rank);
        if (seen >> axis & 1)
            onnx_refuse(n, "it names axis %d twice", axis);
        seen |= 1u << axis;
        axes.at[axes.count++] = axis;
    }
    return axes;
}
