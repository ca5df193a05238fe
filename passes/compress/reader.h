/* The ops that read a weight by channel: products, lookups and recurrent layers. */
#ifndef PASSES_COMPRESS_READER_H
#define PASSES_COMPRESS_READER_H

#include "ir/graph.h"

#define COMPRESS_NO_AXIS (-1)

/* Smaller weights are not worth compressing, or a warning. The figure is coremltools'. */
#define COMPRESS_MIN_ELEMENTS 2048

struct compress_reader {
    int channel_axis; /* Of the weight: its output channels, or the rows of a table. */
    /* Where those channels lie in the result, if scaling them there has the same effect. */
    int result_axis;
    /* The axis that is summed over, in the weight and in the other operand, on the same terms. */
    int input_axis, x_axis;
};

/* How an op would read that operand as a weight. False if it would not, with no axis set. */
bool compress_reader_of(const struct ir_op *op, int operand, struct compress_reader *out);

/* The operand that most of an op's elements come from. NULL if it has none. */
const struct ir_op *compress_main_operand(const struct ir_op *op);

/* The source of most of a static value's elements: a weight, a constant or a compressed weight. */
const struct ir_op *compress_origin(const struct ir_op *value);

/* What users know a static value by. */
const char *compress_name_of(const struct ir_op *value);

/* The power of two that takes codes up to `largest` to weights under which a sum of `inputs` terms
 * is about as large as each input. So a product that is scaled afterwards stays within fp16. */
double compress_neutral_unit(int64_t inputs, double largest);

#endif
