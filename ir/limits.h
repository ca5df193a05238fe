/* What keeps any input from exhausting time, memory or disk. docs/limits.md states these, with the
 * limits of a type (ir/type.h) and those that belong to one parser. */
#ifndef IR_LIMITS_H
#define IR_LIMITS_H

#include <stdint.h>

#define IR_MAX_GIR_BYTES (256 << 20)
#define IR_MAX_MIL_BYTES (1 << 30)
#define IR_MAX_JSON_BYTES (256 << 20)
#define IR_MAX_BLOB_BYTES (INT64_C(256) << 30) /* In all the files of one compile. */

/* A fuzzer gets a small share of each amount below, so that it meets them often and cheaply. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define IR_SCALED(amount) ((amount) / 1024)
#else
#define IR_SCALED(amount) (amount)
#endif

#define IR_MAX_STEPS IR_SCALED(30000000)        /* Of running GIR: see gir_take_steps. */
#define IR_MAX_VALUE_BYTES IR_SCALED(256 << 20) /* GIR's lists, strings and constants. */

/* Of one graph. Both count what has been erased, so they bound the work of the passes too. */
#define IR_MAX_OPS IR_SCALED(4000000)
#define IR_MAX_GRAPH_BYTES ((size_t)IR_SCALED(1 << 30))

/* In elements: see ir_deriver_charge. */
#define IR_MAX_DERIVATION_WORK IR_SCALED(INT64_C(1) << 33)

#endif
