/* What an expression gives. All but a tensor are known at compile time. */
#ifndef COMPILER_FRONTEND_GIR_VALUE_H
#define COMPILER_FRONTEND_GIR_VALUE_H

#include "ir/graph.h"

enum gir_value_kind {
    GIR_IS_NOTHING, /* From a func that does not return. */
    GIR_IS_ERROR,   /* Already reported: whatever uses it fails in silence. */
    GIR_IS_NUMBER,  /* `true` and `false` are 1 and 0. */
    GIR_IS_STRING,
    GIR_IS_TENSOR,
    GIR_IS_LIST,
    GIR_IS_SEVERAL, /* Results that have yet to be given a name each. */
    GIR_IS_DTYPE,
    GIR_IS_TYPE,
    GIR_IS_INIT,
};

struct gir_value {
    enum gir_value_kind kind;
    union {
        uint32_t count; /* Of items. */
        enum ir_dtype dtype;
        enum ir_init init; /* With its deviation in `number`. */
    };
    union {
        double number;
        const char *string;
        struct ir_op *tensor;
        const struct gir_value *items;
        const struct ir_type *type;
    };
};

#define GIR_ERROR ((struct gir_value){.kind = GIR_IS_ERROR})

static inline struct gir_value gir_number(double number)
{
    return (struct gir_value){GIR_IS_NUMBER, .number = number};
}

/* Words for a message: "the number 2.5", "a tensor f16[8]". */
struct gir_description {
    char text[32 + sizeof(struct ir_spelling)];
};

struct gir_description gir_describe(struct gir_value value);

#endif
