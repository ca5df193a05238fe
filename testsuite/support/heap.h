/* HEAP_BYTES is how much of the heap is in use. glibc counts the freed blocks in a thread's cache
 * too, unless GLIBC_TUNABLES is glibc.malloc.tcache_count=0. */
#ifndef TESTSUITE_SUPPORT_HEAP_H
#define TESTSUITE_SUPPORT_HEAP_H

#include <stddef.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
size_t __sanitizer_get_current_allocated_bytes(void);
#define HEAP_BYTES __sanitizer_get_current_allocated_bytes()
#elif defined(__APPLE__)
#include <malloc/malloc.h>
#define HEAP_BYTES mstats().bytes_used
#else
#include <malloc.h>
#define HEAP_BYTES (mallinfo2().uordblks + mallinfo2().hblkhd)
#endif

#endif
