/* Blocks that are about to be filled. Taking a fault for each of their pages would be a quarter of
 * a large compile, so where the system can, it supplies all the pages at once. Huge pages do as
 * well at first, but worse from a few hundred MiB on in a virtual machine. */
#ifndef IR_SUPPORT_PAGES_H
#define IR_SUPPORT_PAGES_H

#include <stddef.h>

/* Zeroed memory, or NULL. Freeing takes NULL, and needs the same size. */
void *ir_pages_alloc(size_t size_bytes);
void ir_pages_free(void *block, size_t size_bytes);

#endif
