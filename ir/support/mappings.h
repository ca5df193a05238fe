/* Which file an address belongs to. A read from a mapped file that has since been cut short raises
 * SIGBUS, and a command's handler names the file with this. Until a command asks, nothing is
 * recorded, so the libraries keep no global state. */
#ifndef IR_SUPPORT_MAPPINGS_H
#define IR_SUPPORT_MAPPINGS_H

#include <stddef.h>

#define IR_CUT_SHORT_MESSAGE "the file was cut short, or became unreadable, while it was in use"

/* Call it before any thread starts. */
void ir_mappings_record(void);

void ir_mappings_add(const void *bytes, size_t size_bytes, const char *path);
void ir_mappings_remove(const void *bytes);

/* The path, or NULL. A signal handler may call it. */
const char *ir_mappings_find(const void *address);

#endif
