/* What a loaded model says about its ports. The format is private, so any part may be absent. */
#include "runtime/ane/in_memory/in_memory.h"

/* An output is called NAME@output in some places, and NAME in others. */
static bool names_port(const char *symbol, const struct ane_port *port)
{
    size_t length = strlen(port->name);
    return symbol && strncmp(symbol, port->name, length) == 0 &&
           (!symbol[length] || (port->output && strcmp(symbol + length, "@output") == 0));
}

/* The position of the port in an array of names, or of dictionaries that hold a name; else -1. */
static int find_port(const struct objc *objc, objc_id list, const struct ane_port *port)
{
    /* The lists are nearly always sorted, so start where that would put it. */
    size_t count = ane_objc_count(objc, list);
    for (size_t step = 0; step < count; step++) {
        size_t i = ((size_t)port->index + step) % count;
        objc_id item = ane_objc_item(objc, list, i);
        if (names_port(ane_objc_text(objc, item), port) ||
            names_port(ane_objc_text(objc, ane_objc_value(objc, item, "Symbol")), port) ||
            names_port(ane_objc_text(objc, ane_objc_value(objc, item, "Name")), port))
            return (int)i;
    }
    return -1;
}

static bool read_index(const struct objc *objc, objc_id symbols, struct ane_port *port,
                       struct ir_error *err)
{
    if (!symbols)
        return true;
    int index = find_port(objc, symbols, port);
    if (index >= 0)
        port->index = index;
    else if (port->unread)
        port->dropped = true;
    else
        return ir_fail(err, "the loaded program does not list it");
    return true;
}

static bool read_geometry(const struct objc *objc, objc_id entry, struct ane_port *port,
                          struct ir_error *err)
{
    static const char *const counts[ANE_OUTER_AXES] = {"Batches", "Channels", "Depth", "Height"};
    static const char *const strides[ANE_OUTER_AXES] = {"BatchStride", "PlaneStride", "DepthStride",
                                                        "RowStride"};
    const char *type = ane_objc_text(objc, ane_objc_value(objc, entry, "Type"));
    const char *declared = port->type.dtype == IR_F16 ? "Float16" : "Float32";
    if (type && strcmp(type, declared) != 0)
        return ir_fail(err, "the engine holds it as %s, and not as %s", type, declared);
    int64_t interleave = ane_objc_integer(objc, ane_objc_value(objc, entry, "Interleave"));
    if (interleave > 1)
        return ir_fail(err, "the engine interleaves %d of its channels, which we cannot lay out",
                       (int)interleave);

    int64_t width = ane_objc_integer(objc, ane_objc_value(objc, entry, "Width"));
    if (width < 0 || width > IR_MAX_DIM)
        return true;
    struct ane_geometry geometry = {.row_bytes = width * (int64_t)ir_dtype_bytes(port->type.dtype)};
    for (int axis = 0; axis < ANE_OUTER_AXES; axis++) {
        int64_t count = ane_objc_integer(objc, ane_objc_value(objc, entry, counts[axis]));
        int64_t stride = ane_objc_integer(objc, ane_objc_value(objc, entry, strides[axis]));
        if (count > 1 && stride < 0)
            return true;
        geometry.counts[axis] = count < 0 ? 1 : count;
        geometry.stride_bytes[axis] = stride < 0 ? 0 : stride;
    }
    if (!ane_geometry_fits(&geometry, &port->type))
        return ir_fail(err, "the engine reports %s rows of %d with strides %s, which is not %s",
                       ir_spell_list(geometry.counts, ANE_OUTER_AXES).text, (int)width,
                       ir_spell_list(geometry.stride_bytes, ANE_OUTER_AXES).text,
                       ir_spell_type(&port->type).text);
    port->geometry = geometry;
    return true;
}

bool ane_read_attributes(const struct objc *objc, objc_id attributes, struct ane_program *program,
                         struct ir_error *err)
{
    objc_id description = ane_objc_value(objc, attributes, "ANEFModelDescription");
    objc_id network = ane_objc_item(objc, ane_objc_value(objc, attributes, "NetworkStatusList"), 0);
    objc_id symbols[] = {ane_objc_value(objc, description, "kANEFModelInputSymbolsArrayKey"),
                         ane_objc_value(objc, description, "kANEFModelOutputSymbolsArrayKey")};
    objc_id live[] = {ane_objc_value(objc, network, "LiveInputList"),
                      ane_objc_value(objc, network, "LiveOutputList")};
    /* Symbols that are not our names at all say nothing of the order. */
    if (find_port(objc, symbols[1], &program->ports[program->port_count - 1]) < 0)
        symbols[0] = symbols[1] = NULL;
    for (size_t i = 0; i < program->port_count; i++) {
        struct ane_port *port = &program->ports[i];
        objc_id list = live[port->output];
        int at = find_port(objc, list, port);
        if (!read_index(objc, symbols[port->output], port, err) ||
            (at >= 0 && !read_geometry(objc, ane_objc_item(objc, list, (size_t)at), port, err)))
            return ir_fail_in(err, "in modelAttributes, port '%s'", port->name);
    }
    return true;
}
