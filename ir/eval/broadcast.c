/* Broadcasting as runs of elements, for elementwise ops one way and reductions the other. */
#include "ir/eval/broadcast.h"

#include <string.h>

struct ir_broadcast_map ir_broadcast_map(const struct ir_type *small, const struct ir_type *large)
{
    struct ir_broadcast_map map = {.dims = {1}};
    int64_t stride = 1;
    for (int back = 1; back <= large->rank; back++) {
        int64_t size = large->dims[large->rank - back];
        bool repeats = back > small->rank || small->dims[small->rank - back] == 1;
        if (size == 1)
            continue;
        if (map.rank && repeats == (map.strides[map.rank - 1] == 0)) {
            map.dims[map.rank - 1] *= size;
        } else {
            map.dims[map.rank] = size;
            map.strides[map.rank++] = repeats ? 0 : stride;
        }
        if (!repeats)
            stride *= size;
    }
    return map;
}

struct ir_run ir_broadcast_run(const struct ir_broadcast_map *map, int64_t index)
{
    struct ir_run run = {.count = map->dims[0] - index % map->dims[0], .step = map->strides[0]};
    for (int axis = 0; axis < map->rank; axis++) {
        run.first += index % map->dims[axis] * map->strides[axis];
        index /= map->dims[axis];
    }
    return run;
}

static void repeat_first_word(char *words, int64_t count)
{
    uint32_t four[4];
    for (int i = 0; i < 4; i++)
        memcpy(&four[i], words, 4);
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        memcpy(words + 4 * i, four, 16);
    for (; i < count; i++)
        memcpy(words + 4 * i, four, 4);
}

void ir_broadcast_read(const struct ir_tensor *small, const struct ir_broadcast_map *map,
                       int64_t first, int64_t count, enum ir_storage storage, void *out)
{
    for (int64_t done = 0; done < count;) {
        struct ir_run run = ir_broadcast_run(map, first + done);
        int64_t size = run.count < count - done ? run.count : count - done;
        char *to = (char *)out + 4 * done;
        ir_tensor_read(small, run.first, run.step ? size : 1, storage, to);
        if (!run.step)
            repeat_first_word(to, size);
        done += size;
    }
}
