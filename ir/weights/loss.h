/* What compression loses of a weight, measured while its codes are derived. */
#ifndef IR_WEIGHTS_LOSS_H
#define IR_WEIGHTS_LOSS_H

#include "ir/weights/box.h"

/* Sums of squares: of the errors, and of the numbers that they are errors of. */
struct ir_loss_sums {
    double errors, values;
};

/* Start it zeroed, but for `moments`. Several runs may add to it. */
struct ir_loss {
    struct ir_loss_sums weights;
    /* Of its products with the samples behind a palette's moments, if this has those. */
    struct ir_loss_sums products;
    const struct ir_checkpoint *moments;
    struct ir_tensor scales; /* Of the rows that are about to be rounded. */
    int64_t first_row;
    const struct ir_op *scaled; /* The op that has divided by them. */
};

/* Takes in one op of a derivation, as it has been evaluated on a box. */
bool ir_loss_observe(struct ir_loss *loss, const struct ir_op *op, const struct ir_box *box,
                     const struct ir_tensor *operands, const struct ir_tensor *value,
                     struct ir_error *err);

/* The size of the errors beside that of the values. NaN if nothing was rounded. */
double ir_loss_relative(struct ir_loss_sums sums);

#endif
