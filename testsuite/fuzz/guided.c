/* The targets under libFuzzer: guided --target=NAME -dict=FILE [libFuzzer's flags] */
#include "ir/format/bytes.h"
#include "testsuite/fuzz/support/mutate.h"

/* libFuzzer chooses these names. NOLINTBEGIN(readability-identifier-naming) */
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size_bytes, size_t capacity);

static const char *value_of(const char *argument, const char *flag)
{
    return ir_starts_with(argument, strlen(argument), flag) ? argument + strlen(flag) : NULL;
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    const char *target = "", *value;
    for (int i = 1; i < *argc; i++) {
        if ((value = value_of((*argv)[i], "--target=")))
            target = value;
        else if ((value = value_of((*argv)[i], "-dict=")))
            fuzz_read_dictionary(value);
    }
    fuzz_set_up(target);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size_bytes, size_t capacity, unsigned seed)
{
    return seed % 3 ? fuzz_mutate((char *)bytes, size_bytes, capacity, seed)
                    : LLVMFuzzerMutate(bytes, size_bytes, capacity);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
    fuzz_one((struct fuzz_input){(const char *)bytes, size_bytes});
    return 0;
}
/* NOLINTEND(readability-identifier-naming) */
