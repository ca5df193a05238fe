#include "compiler/frontend/gir/library.h"

#include "ir/support/arena.h"

#include <string.h>

static const struct {
    const char *name, *text;
    size_t size_bytes;
} files[] = {
#include "compiler/frontend/gir/library.inc"
};

const char *gir_library_find(const char *name)
{
    for (size_t i = 0; i < IR_COUNT_OF(files); i++)
        if (strcmp(files[i].name, name) == 0)
            return files[i].text;
    return NULL;
}
