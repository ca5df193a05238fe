/* Text files as editors save them. Every reader of text goes through here, and gets UTF-8. */
#ifndef IR_SUPPORT_ENCODING_H
#define IR_SUPPORT_ENCODING_H

#include "ir/support/file.h"

/* As ir_file_read and ir_file_map, but a byte-order mark is dropped, and UTF-16 that has one is
 * converted. Any other file is taken as it is: its reader objects to bytes that it cannot use. */
bool ir_file_read_text(struct ir_file *out, const char *path, struct ir_error *err);
bool ir_file_map_text(struct ir_file *out, const char *path, struct ir_error *err);

/* The size of the UTF-8 byte-order mark that starts a text in memory: 3 or 0. */
size_t ir_byte_order_mark_size(const char *text, size_t size_bytes);

#endif
