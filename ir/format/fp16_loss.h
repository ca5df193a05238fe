/* Stored arrays that fp16 would not just round, but rob of their meaning. */
#ifndef IR_FORMAT_FP16_LOSS_H
#define IR_FORMAT_FP16_LOSS_H

#include "ir/format/array.h"

enum ir_fp16_loss {
    IR_FP16_LOSES_NOTHING,
    IR_FP16_LOSES_ALL,      /* Every number is tiny, as in a tensor of epsilons. */
    IR_FP16_LOSES_INTEGERS, /* Every number is whole and some are rounded, as in a table of
                               positions. */
};

/* Reads no further than the first ordinary number. A tiny vector of both signs loses nothing, since
 * that is what training leaves of a bias that has no effect. */
enum ir_fp16_loss ir_fp16_loss_of(const struct ir_array *array);

#endif
