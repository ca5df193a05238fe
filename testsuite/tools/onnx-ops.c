/* Prints the tables of ops in docs/onnx.md, from the importer's own. */
#include "compiler/frontend/onnx/importer.h"

#include <stdio.h>
#include <stdlib.h>

static int by_name(const void *first, const void *second)
{
    return strcmp(((const struct onnx_op *)first)->name, ((const struct onnx_op *)second)->name);
}

static void print_names(const char *names)
{
    for (const char *at = names ? names : ""; *at;) {
        int length = (int)strcspn(at, " ");
        printf("%s`%.*s`", at == names ? "" : ", ", length, at);
        at += length + (at[length] == ' ');
    }
}

int main(void)
{
    IR_VEC(struct onnx_op) ops = {0};
    for (const struct onnx_op *const *family = onnx_families; *family; family++)
        for (const struct onnx_op *op = *family; op->name; op++)
            if (!ir_vec_push(&ops, *op))
                abort();
    if (ops.items)
        qsort(ops.items, ops.count, sizeof *ops.items, by_name);

    puts("| Op | Must be known when compiling | Limits |\n|---|---|---|");
    for (size_t i = 0; i < ops.count; i++) {
        printf("| `%s` | ", ops.items[i].name);
        print_names(ops.items[i].known);
        printf(" | %s |\n", ops.items[i].note ? ops.items[i].note : "");
    }
    free(ops.items);
    return 0;
}
