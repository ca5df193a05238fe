/* Compressed constants, as back ends that compute on the CPU take them. */
#ifndef RUNTIME_LOAD_COMPRESSED_H
#define RUNTIME_LOAD_COMPRESSED_H

#include "runtime/load/import.h"

/* A weight as a matrix whose rows are its first axis. The codes are one stream of bits, row after
 * row and lowest bit first. There are scales or tables, never both. */
struct rt_compressed {
    enum ir_storage storage; /* IR_STORE_I8 with scales; one of U1 to U8 with tables. */
    const void *codes;       /* In the blob. */
    int64_t rows, columns;
    const float *scales; /* One for each row. */
    const float *tables; /* 1 << bits entries for each group of rows. */
    int64_t group_rows;
};

/* Writes the `columns` numbers that a row stands for. */
void rt_compressed_row(const struct rt_compressed *weight, int64_t row, float *out);

/* Makes a `const` of each compressed constant of an import. With `out_kept`, one that fits the
 * struct above becomes a `weight` that the import does not list, and `*out_kept` has its struct at
 * that op's id. The graph owns all of it. */
bool rt_resolve_compressed(const struct rt_source *source, struct mil_import *import,
                           const struct rt_compressed ***out_kept, struct ir_error *err);

#endif
