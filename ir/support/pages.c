#include "ir/support/pages.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

/* AddressSanitizer watches only what comes from malloc. */
#if defined(MADV_HUGEPAGE) && !defined(__SANITIZE_ADDRESS__)

static size_t round_up(size_t size_bytes)
{
    return (size_bytes + IR_HUGE_PAGE_BYTES - 1) & ~(IR_HUGE_PAGE_BYTES - 1);
}

void *ir_pages_alloc(size_t size_bytes)
{
    if (size_bytes < IR_HUGE_PAGE_BYTES || size_bytes > SIZE_MAX / 2)
        return calloc(1, size_bytes);

    /* Maps a page too many, and trims both ends so that the rest is aligned. */
    size_bytes = round_up(size_bytes);
    char *start = mmap(NULL, size_bytes + IR_HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    size_t lead = round_up((uintptr_t)start) - (uintptr_t)start;
    if (lead)
        munmap(start, lead);
    munmap(start + lead + size_bytes, IR_HUGE_PAGE_BYTES - lead);
    (void)madvise(start + lead, size_bytes, MADV_HUGEPAGE);
    return start + lead;
}

void ir_pages_free(void *block, size_t size_bytes)
{
    if (block && size_bytes >= IR_HUGE_PAGE_BYTES)
        munmap(block, round_up(size_bytes));
    else
        free(block);
}

#else

void *ir_pages_alloc(size_t size_bytes)
{
    return calloc(1, size_bytes);
}

void ir_pages_free(void *block, size_t size_bytes)
{
    (void)size_bytes;
    free(block);
}

#endif
