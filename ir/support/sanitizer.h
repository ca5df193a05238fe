/* AddressSanitizer sees only the bounds of what comes from malloc, unless it is told more. */
#ifndef IR_SUPPORT_SANITIZER_H
#define IR_SUPPORT_SANITIZER_H

#ifdef __SANITIZE_ADDRESS__
#define IR_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define IR_ADDRESS_SANITIZER 1
#endif
#endif

#ifdef IR_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#define ir_forbid_access(bytes, size_bytes) __asan_poison_memory_region(bytes, size_bytes)
#define ir_permit_access(bytes, size_bytes) __asan_unpoison_memory_region(bytes, size_bytes)
#else
#define IR_ADDRESS_SANITIZER 0
#define ir_forbid_access(bytes, size_bytes) ((void)(bytes), (void)(size_bytes))
#define ir_permit_access(bytes, size_bytes) ((void)(bytes), (void)(size_bytes))
#endif

#endif
