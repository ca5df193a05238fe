/* Transposes, on raw storage and in tiles, so that both sides are touched a cache line at a time.
 */
#include "ir/eval/family.h"
#include "ir/eval/simd.h"

enum { TILE = 64 };

struct axis {
    int64_t size, from_stride, to_stride;
};

typedef uint32_t words __attribute__((vector_size(16), aligned(1), may_alias));

IR_INLINE void transpose_four_words(char *to, int64_t to_bytes, const char *from,
                                    int64_t from_bytes)
{
    words a = *(const words *)from, b = *(const words *)(from + from_bytes);
    words c = *(const words *)(from + 2 * from_bytes), d = *(const words *)(from + 3 * from_bytes);
    words ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
    words cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
    *(words *)to = (words){ab_low[0], ab_low[1], cd_low[0], cd_low[1]};
    *(words *)(to + to_bytes) = (words){ab_low[2], ab_low[3], cd_low[2], cd_low[3]};
    *(words *)(to + 2 * to_bytes) = (words){ab_high[0], ab_high[1], cd_high[0], cd_high[1]};
    *(words *)(to + 3 * to_bytes) = (words){ab_high[2], ab_high[3], cd_high[2], cd_high[3]};
}

/* Rows that lie a power of two apart evict each other, so they are first copied side by side. */
IR_INLINE void transpose_tile(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                              int64_t rows, int64_t columns, int64_t bytes)
{
    char tile[TILE * TILE * 4];
    for (int64_t r = 0; r < rows; r++)
        memcpy(tile + r * TILE * bytes, from + r * from_stride * bytes, (size_t)(columns * bytes));
    if (bytes == 4 && rows % 4 == 0 && columns % 4 == 0) {
        for (int64_t c = 0; c < columns; c += 4)
            for (int64_t r = 0; r < rows; r += 4)
                transpose_four_words(to + (c * to_stride + r) * bytes, to_stride * bytes,
                                     tile + (r * TILE + c) * bytes, TILE * bytes);
        return;
    }
    for (int64_t c = 0; c < columns; c++, to += to_stride * bytes) {
#pragma GCC unroll 8
        for (int64_t r = 0; r < rows; r++)
            memcpy(to + r * bytes, tile + (r * TILE + c) * bytes, (size_t)bytes);
    }
}

void ir_transpose_matrix(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                         int64_t rows, int64_t columns, size_t element_bytes)
{
    int64_t bytes = (int64_t)element_bytes;
    for (int64_t c = 0; c < columns; c += TILE) {
        for (int64_t r = 0; r < rows; r += TILE) {
            char *target = (char *)to + (c * to_stride + r) * bytes;
            const char *source = (const char *)from + (r * from_stride + c) * bytes;
            int64_t height = ir_min(rows - r, TILE), width = ir_min(columns - c, TILE);
            if (bytes == 4)
                transpose_tile(target, to_stride, source, from_stride, height, width, 4);
            else if (bytes == 2)
                transpose_tile(target, to_stride, source, from_stride, height, width, 2);
            else
                transpose_tile(target, to_stride, source, from_stride, height, width, 1);
        }
    }
}

/* The result's axes from the innermost out, less those of size 1, and with those that stay
 * neighbours merged. Returns how many there are. */
static int merge_axes(const struct ir_type *from, const struct ir_ints *perm, struct axis *axes)
{
    int count = 0;
    int64_t to_stride = 1;
    for (int i = from->rank - 1; i >= 0; i--) {
        int source = (int)perm->at[i];
        struct axis axis = {from->dims[source], ir_type_span(from, source + 1, from->rank),
                            to_stride};
        to_stride *= axis.size;
        if (count && axis.from_stride == axes[count - 1].from_stride * axes[count - 1].size)
            axes[count - 1].size *= axis.size;
        else if (axis.size > 1)
            axes[count++] = axis;
    }
    return count;
}

bool ir_eval_transpose(const struct ir_eval_call *call)
{
    const struct ir_tensor *x = &call->operands[0];
    struct axis axes[IR_MAX_RANK] = {0};
    int count = merge_axes(&x->type, &call->op->attrs->transpose.perm, axes);
    if (count <= 1) {
        *call->out = ir_tensor_view(x, call->op->type, 0);
        return true;
    }
    if (!ir_eval_create(call, x->storage))
        return false;

    /* Each step moves the result's innermost axis and the operand's, which may be the same. */
    int dense = 0;
    while (axes[dense].from_stride != 1)
        dense++;
    size_t bytes = ir_storage_bytes(x->storage);
    int64_t steps = ir_tensor_count(x) / axes[0].size / (dense ? axes[dense].size : 1);
    for (int64_t step = 0; step < steps; step++) {
        char *to = call->out->data;
        const char *from = x->data;
        int64_t rest = step;
        for (int i = 1; i < count; i++) {
            if (i == dense)
                continue;
            to += (size_t)(rest % axes[i].size * axes[i].to_stride) * bytes;
            from += (size_t)(rest % axes[i].size * axes[i].from_stride) * bytes;
            rest /= axes[i].size;
        }
        if (dense)
            ir_transpose_matrix(to, axes[dense].to_stride, from, axes[0].from_stride, axes[0].size,
                                axes[dense].size, bytes);
        else
            memcpy(to, from, (size_t)axes[0].size * bytes);
    }
    return true;
}
