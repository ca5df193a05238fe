#include "ir/support/pages.h"

#include "ir/support/sanitizer.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#if defined(MAP_POPULATE) && !IR_ADDRESS_SANITIZER
enum { POPULATE = MAP_POPULATE };
#else
enum { POPULATE = 0 };
#endif

/* A larger block may be a table that is hardly used. */
enum { MIN_MAPPED_BYTES = 256 << 10, MAX_MAPPED_BYTES = 16 << 20 };

static bool is_mapped(size_t size_bytes)
{
    return POPULATE != 0 && size_bytes >= MIN_MAPPED_BYTES && size_bytes <= MAX_MAPPED_BYTES;
}

void *ir_pages_alloc(size_t size_bytes)
{
    if (!is_mapped(size_bytes))
        return calloc(1, size_bytes);
    void *block =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | POPULATE, -1, 0);
    return block == MAP_FAILED ? NULL : block;
}

void ir_pages_free(void *block, size_t size_bytes)
{
    if (block && is_mapped(size_bytes))
        munmap(block, size_bytes);
    else
        free(block);
}
