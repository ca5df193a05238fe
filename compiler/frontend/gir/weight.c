/* weight("name", TYPE, init=, dtype=) */
#include "compiler/frontend/gir/call.h"

/* NULL after an error. */
static const struct ir_checkpoint *open_checkpoint(struct gir_elaborator *e,
                                                   const struct gir_node *call, const char *name)
{
    const struct ir_checkpoint *given = e->unit->options->weights;
    const char *path = e->builder.graph->weights_path;
    if (given && given->tensors.count)
        return given;
    if (!path) {
        gir_error(e, call,
                  "weight '%s' needs a type, or a checkpoint to take it from: add a 'weights' "
                  "line, or compile with --weights",
                  name);
        return NULL;
    }
    if (e->named_weights.path || ir_checkpoint_add_path(&e->named_weights, path, &e->err))
        return &e->named_weights;
    gir_error(e, call, "cannot find the type of weight '%s': %s", name, e->err.message);
    ir_checkpoint_fini(&e->named_weights);
    e->named_weights = (struct ir_checkpoint){0};
    e->unit->reporter.stopped = true; /* Every other weight would say the same. */
    return NULL;
}

static bool find_type(struct gir_elaborator *e, const struct gir_node *call, const char *name,
                      struct ir_type *out)
{
    const struct ir_checkpoint *checkpoint = open_checkpoint(e, call, name);
    if (!checkpoint)
        return false;
    const struct ir_named_array *tensor = ir_checkpoint_find(checkpoint, name);
    if (!tensor) { /* This words the error, with a name to suggest. */
        ir_checkpoint_require(checkpoint, name, &(struct ir_type){.dtype = IR_F16}, &e->err);
        gir_error(e, call, "%s", e->err.message);
        return false;
    }
    const struct ir_array *array = &tensor->array;
    if (array->storage == IR_STORE_UNKNOWN || array->rank > IR_MAX_RANK) {
        gir_error(e, call, "the checkpoint has '%s' as %s with %d axes, which no type can hold",
                  name, tensor->dtype, array->rank);
        return false;
    }
    *out = (struct ir_type){.dtype = ir_storage_dtype(array->storage), .rank = array->rank};
    memcpy(out->dims, array->dims, (size_t)array->rank * sizeof *array->dims);
    return true;
}

struct gir_value gir_make_weight(struct gir_elaborator *e, const struct gir_node *call,
                                 const struct gir_argument *arguments)
{
    struct gir_argument name = arguments[0], type = arguments[1], init = arguments[2],
                        dtype = arguments[3];
    union ir_attrs attrs = {.weight = {.name = name.value.string}};
    if (!gir_expect(e, name, GIR_IS_STRING, "the name of a weight"))
        return GIR_ERROR;
    if (type.node && dtype.node)
        return gir_error(e, dtype.node,
                         "'dtype' is for a weight whose shape comes from the checkpoint");
    if (type.node ? !gir_expect_type(e, type, "a weight", &attrs.weight.type)
                  : !find_type(e, call, attrs.weight.name, &attrs.weight.type))
        return GIR_ERROR;
    if (dtype.node) {
        if (!gir_expect(e, dtype, GIR_IS_DTYPE, "'dtype'"))
            return GIR_ERROR;
        attrs.weight.type.dtype = dtype.value.dtype;
    }
    if (init.node) {
        if (!gir_expect(e, init, GIR_IS_INIT, "'init'"))
            return GIR_ERROR;
        attrs.weight.init = (int)init.value.init;
        attrs.weight.deviation = init.value.number;
    }
    return gir_emit(e, call, IR_WEIGHT, NULL, 0, &attrs);
}
