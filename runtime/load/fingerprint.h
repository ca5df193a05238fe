/* What makes two programs the same one. The chip and the OS cannot change within a process; a back
 * end that keeps programs on disk adds those itself. */
#ifndef RUNTIME_LOAD_FINGERPRINT_H
#define RUNTIME_LOAD_FINGERPRINT_H

#include "ir/support/digest.h"
#include "runtime/backend.h"
#include "runtime/load/constants.h"

/* The function, its ports and its target, but not the names of the function or its inner values:
 * layers of one shape differ in those alone. */
bool rt_fingerprint_code(const struct rt_source *source, struct ir_digest *out,
                         struct ir_error *err);

/* That, and the weights. A program that borrows its blob is tied to that very image, so its address
 * will do, and spares reading it; any other program goes by the bytes of its own constants. */
bool rt_fingerprint_program(const struct ir_digest *code, const struct rt_constants *constants,
                            const struct ir_blob_image *image, bool borrows, struct ir_digest *out,
                            struct ir_error *err);

#endif
