/* Blocks come from the heap, since what that hands out again costs a twentieth of a fresh page. */
#include "ir/support/pages.h"

#include "ir/support/pool.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if defined(__GLIBC__) && defined(MADV_POPULATE_WRITE)
#include <malloc.h>

/* A larger block may be a table that is hardly used. */
enum { MIN_FILLED_BYTES = 32 << 10, MAX_FILLED_BYTES = 16 << 20 };
enum { LINE_BYTES = 64, PAGE_BYTES = 4096, STACK_BYTES = 64 << 10 };

/* After each step of allocation, this much of the heap is fetched, a slice at a time. */
enum { STEP_BYTES = 2 << 20, AHEAD_BYTES = 6 << 20, SLICE_BYTES = 128 << 10 };

static bool hurries;
static atomic_bool is_fetching;
static _Thread_local size_t bytes_since_fetch;

/* The latest unbroken stretch that has been fetched. It is a hint: a stale one costs page faults.
 */
static atomic_uintptr_t fetched_start, fetched_end;

static bool is_fetched(uintptr_t start, size_t size_bytes)
{
    return start >= fetched_start && start + size_bytes <= fetched_end;
}

/* This changes no byte, so it is harmless whatever has become of the memory. */
static void populate(uintptr_t start, size_t size_bytes)
{
    size_t skipped = -start % PAGE_BYTES;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    (void)madvise((void *)(start + skipped), size_bytes - skipped, MADV_POPULATE_WRITE);
}

static void *fetch(void *start)
{
    if (!is_fetched((uintptr_t)start, 0))
        fetched_start = fetched_end = (uintptr_t)start;
    for (; fetched_end + SLICE_BYTES <= (uintptr_t)start + AHEAD_BYTES; fetched_end += SLICE_BYTES)
        populate(fetched_end, SLICE_BYTES);
    is_fetching = false;
    return NULL;
}

/* The next blocks will come from where a large one has just been. After a failure `is_fetching`
 * stays set, which ends the attempts. */
static void fetch_ahead(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    if (atomic_exchange(&is_fetching, true) || pthread_attr_init(&attributes) != 0)
        return;
    void *next = malloc(AHEAD_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (next)
        pthread_create(&thread, &attributes, fetch, next);
    free(next);
    pthread_attr_destroy(&attributes);
    bytes_since_fetch = 0;
}

void *ir_pages_alloc(size_t size_bytes)
{
    void *block;
    if (size_bytes < MIN_FILLED_BYTES || size_bytes > MAX_FILLED_BYTES ||
        posix_memalign(&block, LINE_BYTES, size_bytes) != 0)
        return calloc(1, size_bytes);
    if (hurries && (bytes_since_fetch += size_bytes) >= STEP_BYTES)
        fetch_ahead();
    if (!is_fetched((uintptr_t)block, size_bytes))
        populate((uintptr_t)block, size_bytes);
    return memset(block, 0, size_bytes);
}

void ir_pages_hurry(void)
{
    mallopt(M_MMAP_THRESHOLD, MAX_FILLED_BYTES);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    hurries = ir_core_count() > 1;
}

#else

void *ir_pages_alloc(size_t size_bytes)
{
    return calloc(1, size_bytes);
}

void ir_pages_hurry(void)
{
}

#endif
