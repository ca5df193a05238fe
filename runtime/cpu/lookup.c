#include "runtime/cpu/lookup.h"

#include "runtime/cpu/expand.h"

#include <inttypes.h>
#include <string.h>

enum { CHUNK = 256 };

static void move_row(const struct cpu_kernels *kernels, struct cpu_matrix to,
                     struct cpu_matrix from, int64_t cols, bool add)
{
    float chunks[2][CHUNK];
    struct cpu_tile row = cpu_tile_of(chunks[0], 0), old = cpu_tile_of(chunks[1], 0);
    for (int64_t col = 0; col < cols; col += CHUNK) {
        int64_t count = ir_min(CHUNK, cols - col);
        kernels->load(row, cpu_matrix_at(from, 0, col), 1, count);
        if (add) {
            kernels->load(old, cpu_matrix_at(to, 0, col), 1, count);
            cpu_map_pair(kernels, CPU_ADD, row, old, 1, count);
        }
        kernels->store(cpu_matrix_at(to, 0, col), row, 1, count);
    }
}

bool cpu_lookup_run(struct cpu_node *node, const struct cpu_frame *frame, struct ir_error *err)
{
    bool scatters = node->kind == CPU_NODE_SCATTER;
    const struct cpu_shape *table = &node->inputs[0].dims;
    const struct cpu_view *ids = &node->inputs[1], *from = &node->inputs[scatters ? 2 : 0];
    struct cpu_view to = cpu_view_of(node);
    const struct cpu_stored *stored = from->node->stored;

    for (int64_t i = 0; i < ids->dims.at[CPU_COLS]; i++) {
        int32_t id;
        memcpy(&id, cpu_matrix_at(cpu_view_matrix(ids, frame, 0), 0, i).data, sizeof id);
        if (id < 0 || id >= table->at[CPU_ROWS])
            return ir_fail(err,
                           "%s: id %" PRId32 " at position %" PRId64
                           " is out of range; the table has %" PRId64 " entries",
                           scatters ? "scatter_add" : "gather", id, i, table->at[CPU_ROWS]);
        for (int64_t batch = 0; batch < cpu_shape_span(table, 0, CPU_ROWS); batch++) {
            struct cpu_matrix row =
                cpu_matrix_at(cpu_view_matrix(&to, frame, batch), scatters ? id : i, 0);
            if (stored)
                rt_compressed_row(&stored->weight, from->offset / stored->weight.columns + id,
                                  row.data);
            else
                move_row(frame->machine->kernels, row,
                         cpu_matrix_at(cpu_view_matrix(from, frame, batch), scatters ? i : id, 0),
                         table->at[CPU_COLS], scatters);
        }
    }
    return true;
}
