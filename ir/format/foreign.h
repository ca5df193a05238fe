/* Formats that anec does not read, and that people bring to it all the same. */
#ifndef IR_FORMAT_FOREIGN_H
#define IR_FORMAT_FOREIGN_H

#include "ir/support/error.h"

/* Fails if a file, a folder or a URL is known to be of such a format. The error names the path and
 * the format, and says what to do. A path that is missing, or is a pipe, passes. */
bool ir_check_not_foreign(const char *path, struct ir_error *err);

/* The same for a file that has been read. The error does not name it, and `name` may be NULL. */
bool ir_check_bytes_not_foreign(const char *name, const void *bytes, size_t size_bytes,
                                struct ir_error *err);

#endif
