/* Blocks of memory that may be large. Touching small pages for the first time would take a quarter
 * of a large compile, so where the system has huge pages a large block gets those. */
#ifndef IR_SUPPORT_PAGES_H
#define IR_SUPPORT_PAGES_H

#include <stddef.h>

#define IR_HUGE_PAGE_BYTES ((size_t)2 << 20)

/* Zeroed memory, or NULL. Freeing takes NULL, and needs the same size. */
void *ir_pages_alloc(size_t size_bytes);
void ir_pages_free(void *block, size_t size_bytes);

#endif
