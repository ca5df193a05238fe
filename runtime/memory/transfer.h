/* Moves elements into, out of and between buffers. One loop does all the padding, unpadding,
 * converting, joining and cutting that ports need. A NULL slice is the whole tensor. */
#ifndef RUNTIME_MEMORY_TRANSFER_H
#define RUNTIME_MEMORY_TRANSFER_H

#include "runtime/memory/buffer.h"

/* Writes dense data to a slice or reads it from there, as the access says. Checks the rest. */
enum anert_status rt_buffer_exchange(struct anert_buffer *buffer, enum anert_access access,
                                     const struct anert_slice *slice, enum anert_dtype dtype,
                                     const void *data, size_t size_bytes, struct ir_error *err);

/* Between two buffers, with equally many elements on each side and a slice on at most one. Adds
 * the bytes that it writes to `*tally`. */
enum anert_status rt_buffer_copy(struct anert_buffer *to, const struct anert_slice *to_slice,
                                 struct anert_buffer *from, const struct anert_slice *from_slice,
                                 uint64_t *tally, struct ir_error *err);

enum anert_status rt_buffer_clear(struct anert_buffer *buffer, struct ir_error *err);

#endif
