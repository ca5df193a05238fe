/* What a resize reads. It works on each of its two axes apart. */
#ifndef IR_EVAL_RESIZE_H
#define IR_EVAL_RESIZE_H

#include "ir/op.h"

/* Result i is the sum of `width` elements, by the indices and weights from i * width on. */
struct ir_taps {
    int64_t count, width;
    int32_t *indices; /* Always in range, and they may repeat. */
    float *weights;
};

/* Both are for the height (0) or the width (1), of `size` before the resize. */
bool ir_resize_changes(const union ir_attrs *attrs, int axis, int64_t size);
bool ir_resize_taps(const union ir_attrs *attrs, int axis, int64_t size, struct ir_taps *out,
                    struct ir_error *err);
void ir_taps_fini(struct ir_taps *taps);

/* The weight of an element at a distance, by Keys's cubic with the parameter `a`. */
double ir_cubic_weight(double distance, double a);

#endif
