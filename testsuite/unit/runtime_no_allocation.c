// REQUIRES: linux, release
// RUN: rm -rf %t && mkdir %t && %self %t
/* Writing, running and reading on `cpu` allocate nothing. This counts calls by standing in front of
 * glibc's allocator, which the sanitizers also want to do. */
#include "testsuite/support/fixture.h"

#include <stdatomic.h>

static atomic_long allocations;

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

#define COUNTED(call) ((void)allocations++, call)

void *malloc(size_t size)
{
    return COUNTED(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return COUNTED(__libc_calloc(count, size));
}

void *realloc(void *block, size_t size)
{
    return COUNTED(__libc_realloc(block, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return COUNTED(__libc_memalign(alignment, size));
}

int posix_memalign(void **out_block, size_t alignment, size_t size)
{
    *out_block = aligned_alloc(alignment, size);
    return *out_block == NULL;
}
#endif

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    struct fixture f;
    fixture_open(&f, argv[1], (struct anert_device_options){.backend = "cpu"});
    struct anert_model *model =
        fixture_model(&f, "graph main(x: f16[1, 8, 1, 3], state: f16[1, 8, 1, 3]) {\n"
                          "  h = conv(x, weight(\"w\", f16[8, 8], init=ones))\n"
                          "  host h { h = h + 1 }\n"
                          "  return next = state + h, both = concat(h, x, axis=1)\n"
                          "}");
    MUST(&f, anert_model_carry(model, "next", "state", &f.err));
    if (allocations == 0)
        check_skip("this C library's allocator cannot be counted");

    long before = allocations;
    float values[24];
    for (int i = 0; i < 24; i++)
        values[i] = 1;
    for (int run = 0; run < 4; run++) {
        MUST(&f, anert_model_write(model, "x", ANERT_F32, values, sizeof values, &f.err));
        fixture_run(&f, model);
    }
    MUST(&f, anert_model_read(model, "next", ANERT_F32, values, sizeof values, &f.err));
    CHECK_INT(allocations - before, 0);
    CHECK_NEAR(values[23], 36, 0);
    anert_model_destroy(model);
    anert_device_close(f.device);
    return check_status();
}
