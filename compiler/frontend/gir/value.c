/* Describing values, and checking that one is what its place calls for. */
#include "compiler/frontend/gir/elaborate.h"
#include "ir/print/spell.h"

#include <math.h>
#include <stdio.h>

static const char *const kind_names[] = {
    [GIR_IS_NOTHING] = "nothing",
    [GIR_IS_ERROR] = "an error",
    [GIR_IS_NUMBER] = "a number",
    [GIR_IS_STRING] = "a string",
    [GIR_IS_TENSOR] = "a tensor",
    [GIR_IS_LIST] = "a list",
    [GIR_IS_SEVERAL] = "several values",
    [GIR_IS_DTYPE] = "f16, f32, i32 or bool",
    [GIR_IS_TYPE] = "a type such as f16[1, 64]",
    [GIR_IS_INIT] = "zeros, ones or normal(deviation)",
};

struct gir_description gir_describe(struct gir_value value)
{
    struct gir_description out;
    char *text = out.text;
    size_t room = sizeof out.text;
    if (value.kind == GIR_IS_NUMBER)
        snprintf(text, room, "the number %s", ir_spell_real(value.number).text);
    else if (value.kind == GIR_IS_STRING)
        snprintf(text, room, "the string \"%.60s\"", value.string);
    else if (value.kind == GIR_IS_TENSOR)
        snprintf(text, room, "a tensor %s", ir_spell_type(value.tensor->type).text);
    else if (value.kind == GIR_IS_LIST)
        snprintf(text, room, "a list of %u", value.count);
    else if (value.kind == GIR_IS_DTYPE)
        snprintf(text, room, "the element type %s", ir_dtype_name(value.dtype));
    else if (value.kind == GIR_IS_TYPE)
        snprintf(text, room, "the type %s", ir_spell_type(value.type).text);
    else
        snprintf(text, room, "%s", value.kind == GIR_IS_INIT ? "an init" : kind_names[value.kind]);
    return out;
}

static bool refuse(struct gir_elaborator *e, struct gir_argument given, const char *expected,
                   const char *what)
{
    if (given.value.kind != GIR_IS_ERROR)
        gir_error(e, given.node, "expected %s for %s, found %s", expected, what,
                  gir_describe(given.value).text);
    return false;
}

bool gir_expect(struct gir_elaborator *e, struct gir_argument given, enum gir_value_kind kind,
                const char *what)
{
    return given.value.kind == kind || refuse(e, given, kind_names[kind], what);
}

/* Numbers are meant as reals, so 1 / 49 * 49 is whole although its double falls just short. */
bool gir_expect_whole(struct gir_elaborator *e, struct gir_argument given, const char *what,
                      int64_t *out)
{
    double number = given.value.kind == GIR_IS_NUMBER ? given.value.number : NAN;
    if (fabs(number) <= 0x1p53) {
        *out = (int64_t)(number + copysign(0.5, number));
        if (fabs(number - (double)*out) <= 1e-15 * fabs(number))
            return true;
    } else if (isfinite(number)) {
        return refuse(e, given, "a whole number below 2^53", what);
    }
    return refuse(e, given, "a whole number", what);
}

bool gir_expect_ints(struct gir_elaborator *e, struct gir_argument given, const char *what,
                     struct ir_ints *out)
{
    if (given.value.kind == GIR_IS_NUMBER) {
        out->count = 1;
        return gir_expect_whole(e, given, what, &out->at[0]);
    }
    if (given.value.kind != GIR_IS_LIST || given.value.count > IR_COUNT_OF(out->at))
        return refuse(e, given, "a short list of whole numbers", what);
    out->count = (int)given.value.count;
    for (int i = 0; i < out->count; i++) {
        struct gir_argument item = {given.value.items[i], given.node};
        if (!gir_expect_whole(e, item, what, &out->at[i]))
            return false;
    }
    return true;
}

bool gir_expect_type(struct gir_elaborator *e, struct gir_argument given, const char *what,
                     struct ir_type *out)
{
    if (given.value.kind == GIR_IS_DTYPE)
        *out = (struct ir_type){.dtype = given.value.dtype};
    else if (gir_expect(e, given, GIR_IS_TYPE, what))
        *out = *given.value.type;
    else
        return false;
    return true;
}
