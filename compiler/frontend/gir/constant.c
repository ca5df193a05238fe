/* Numbers becoming tensors. */
#include "compiler/frontend/gir/call.h"
#include "ir/print/spell.h"

#include <inttypes.h>
#include <math.h>

#define MAX_ROUNDING 0.02 /* As a share of a number. Only one below 2e-6 can pass it. */

static bool holds_exactly(enum ir_dtype dtype, double number)
{
    if (dtype == IR_BOOL)
        return number == 0 || number == 1;
    return number == floor(number) && number >= INT32_MIN && number <= INT32_MAX;
}

static bool store(struct gir_elaborator *e, struct gir_argument number, enum ir_dtype dtype,
                  void *data, int64_t index)
{
    if (!gir_expect(e, number, GIR_IS_NUMBER, "an element"))
        return false;
    double exact = number.value.number;
    if (!ir_dtype_is_float(dtype) && !holds_exactly(dtype, exact)) {
        gir_error(e, number.node, "%s cannot hold %s", ir_dtype_name(dtype),
                  ir_spell_real(exact).text);
        return false;
    }
    ir_store_element(dtype, data, index, exact);
    double stored = ir_load_element(dtype, data, index);
    if (stored != exact && (stored == 0 || isinf(stored)))
        ir_report(e->builder.diags, IR_WARNING, gir_loc(e, number.node),
                  "%s is outside the range of %s, and becomes %s", ir_spell_real(exact).text,
                  ir_dtype_name(dtype), ir_spell_real(stored).text);
    else if (dtype == IR_F16 && fabs(stored - exact) > MAX_ROUNDING * fabs(exact))
        ir_report(
            e->builder.diags, IR_WARNING, gir_loc(e, number.node),
            "%s is so small that f16 makes it %.3g, which is %.0f%% off; compute with it in f32",
            ir_spell_real(exact).text, stored, 100 * fabs(stored / exact - 1));
    return true;
}

/* Equal scalars are one op. */
struct gir_value gir_emit_scalar(struct gir_elaborator *e, struct gir_argument number,
                                 enum ir_dtype dtype)
{
    uint32_t key[2] = {0, dtype}; /* The element, then its type. */
    union {
        uint16_t f16;
        float f32;
        int32_t i32;
    } element = {.i32 = 0};
    if (!store(e, number, dtype, &element, 0))
        return GIR_ERROR;
    memcpy(key, &element, sizeof element);
    struct ir_op *known = ir_map_find(&e->scalars, key, sizeof key);
    if (known)
        return (struct gir_value){GIR_IS_TENSOR, .tensor = known};

    union ir_attrs attrs = {.constant = {{.dtype = dtype}, &element}};
    struct gir_value scalar = gir_emit(e, number.node, IR_CONST, NULL, 0, &attrs);
    const void *kept = ir_arena_copy(&e->unit->arena, key, sizeof key);
    struct ir_map_entry *entry = kept ? ir_map_insert(&e->scalars, kept, sizeof key) : NULL;
    if (entry && scalar.kind == GIR_IS_TENSOR)
        entry->value = scalar.tensor;
    return scalar;
}

struct filling {
    const struct gir_node *node;
    const struct ir_type *type;
    void *data;
    int64_t stored;
};

/* A list of numbers covers all the axes that remain; a list of lists covers one. */
static bool fill(struct gir_elaborator *e, struct filling *f, struct gir_value list, int axis)
{
    const struct ir_type *type = f->type;
    bool nested = list.count && list.items[0].kind == GIR_IS_LIST && axis + 1 < type->rank;
    int64_t needed = nested ? type->dims[axis] : ir_type_span(type, axis, type->rank);
    if (!gir_take_steps(e, f->node, list.count))
        return false;
    if (list.count != needed) {
        gir_error(e, f->node, "%s needs %" PRId64 " %s%s%s, found %u", ir_spell_type(type).text,
                  needed, nested ? "list" : "value", needed == 1 ? "" : "s",
                  axis ? " in each inner list" : "", list.count);
        return false;
    }
    for (uint32_t i = 0; i < list.count; i++) {
        struct gir_argument item = {list.items[i], f->node};
        if (nested ? !gir_expect(e, item, GIR_IS_LIST, "a row") || !fill(e, f, item.value, axis + 1)
                   : !store(e, item, type->dtype, f->data, f->stored++))
            return false;
    }
    return true;
}

static bool splat(struct gir_elaborator *e, struct filling *f, struct gir_argument number)
{
    if (!store(e, number, f->type->dtype, f->data, 0))
        return false;
    size_t total = ir_type_bytes(f->type);
    for (size_t done = ir_dtype_bytes(f->type->dtype); done < total; done *= 2)
        memcpy((char *)f->data + done, f->data, done < total - done ? done : total - done);
    return true;
}

struct gir_value gir_make_constant(struct gir_elaborator *e, const struct gir_node *call,
                                   struct gir_argument values, const struct ir_type *type)
{
    struct filling f = {values.node, type, gir_allocate(e, call, ir_type_bytes(type)), 0};
    if (!f.data ||
        !(values.value.kind == GIR_IS_LIST ? fill(e, &f, values.value, 0) : splat(e, &f, values)))
        return GIR_ERROR;
    return gir_emit(e, call, IR_CONST, NULL, 0, &(union ir_attrs){.constant = {*type, f.data}});
}
