/* Blocks that are about to be filled. Taking a fault for each of their pages would be a quarter of
 * a large compile, so where the system can, it supplies all the pages at once. Huge pages are not
 * used: a virtual machine hands free ones back to its host, and they then cost three times as much.
 */
#ifndef IR_SUPPORT_PAGES_H
#define IR_SUPPORT_PAGES_H

#include <stddef.h>

/* Zeroed memory, or NULL. The caller frees it with `free`. */
void *ir_pages_alloc(size_t size_bytes);

/* For a command that soon exits; call it before any thread starts. The heap then keeps what is
 * freed, and while it grows fast a second thread fetches its next pages. */
void ir_pages_hurry(void);

#endif
