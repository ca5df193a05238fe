#include "runtime/cpu/gather.h"

#include "runtime/cpu/machine.h"

#include <inttypes.h>
#include <string.h>

enum { CHUNK = 256 };

static void copy_row(const struct cpu_kernels *kernels, struct cpu_matrix to,
                     struct cpu_matrix from, int64_t cols)
{
    float chunk[CHUNK];
    struct cpu_tile tile = cpu_tile_of(chunk, CHUNK);
    for (int64_t col = 0; col < cols; col += CHUNK) {
        int64_t count = cpu_min(CHUNK, cols - col);
        kernels->load(tile, cpu_matrix_at(from, 0, col), 1, count);
        kernels->store(cpu_matrix_at(to, 0, col), tile, 1, count);
    }
}

bool cpu_gather_run(struct cpu_node *node, const struct cpu_frame *frame, struct ir_error *err)
{
    const struct cpu_view *table = &node->inputs[0];
    int64_t outer = cpu_shape_span(&table->dims, 0, CPU_ROWS);
    int64_t entries = table->dims.at[CPU_ROWS], inner = table->dims.at[CPU_COLS];
    int64_t count = node->inputs[1].dims.at[CPU_COLS];
    struct cpu_matrix ids = cpu_view_matrix(&node->inputs[1], frame, 0);
    struct cpu_view result = cpu_view_of(node);
    cpu_view_reshape(&result, CPU_SHAPE(outer, count, inner));

    for (int64_t i = 0; i < count; i++) {
        int32_t id;
        memcpy(&id, cpu_matrix_at(ids, 0, i).data, sizeof id);
        if (id < 0 || id >= entries)
            return ir_fail(err,
                           "gather: id %" PRId32 " at position %" PRId64 " is out of range; the table has %" PRId64 " entries", id, i, entries);
        for (int64_t batch = 0; batch < outer; batch++)
            copy_row(frame->machine->kernels,
                     cpu_matrix_at(cpu_view_matrix(&result, frame, batch), i, 0),
                     cpu_matrix_at(cpu_view_matrix(table, frame, batch), id, 0), inner);
    }
    return true;
}
