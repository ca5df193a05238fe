/* Bulk conversion between encodings of whole bytes. Uses F16C or NEON where the
 * processor has them; the results are the same without. */
#ifndef IR_EVAL_CONVERT_H
#define IR_EVAL_CONVERT_H

#include "ir/encoding.h"

/* Rounds to nearest with ties to even, or for i32 towards zero. The arrays do not overlap, and
 * need no alignment. */
void ir_convert(enum ir_storage to_storage, void *to, enum ir_storage from_storage,
                const void *from, size_t count);

#endif
