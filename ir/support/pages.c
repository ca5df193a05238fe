#include "ir/support/pages.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A larger block may be a table that is hardly used. */
enum { MIN_FILLED_BYTES = 32 << 10, MAX_FILLED_BYTES = 16 << 20 };
enum { LINE_BYTES = 64, PAGE_BYTES = 4096 };

/* Blocks come from the heap, since what that hands out again costs a twentieth of a fresh page. */
void *ir_pages_alloc(size_t size_bytes)
{
#ifdef MADV_POPULATE_WRITE
    void *block;
    if (size_bytes >= MIN_FILLED_BYTES && size_bytes <= MAX_FILLED_BYTES &&
        posix_memalign(&block, LINE_BYTES, size_bytes) == 0) {
        size_t skipped = -(uintptr_t)block % PAGE_BYTES;
        (void)madvise((char *)block + skipped, size_bytes - skipped, MADV_POPULATE_WRITE);
        return memset(block, 0, size_bytes);
    }
#endif
    return calloc(1, size_bytes);
}
