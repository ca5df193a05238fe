#include "tools/lm/jinja/sort.h"

#include "ir/support/integers.h"

struct jinja_list jinja_sort(struct jinja_machine *m, struct jinja_list items,
                             struct jinja_list keys, bool reverse)
{
    int64_t count = (int64_t)items.count;
    int64_t *order = jinja_alloc(m, items.count, sizeof *order);
    int64_t *merged = jinja_alloc(m, items.count, sizeof *merged);
    for (int64_t i = 0; i < count; i++)
        order[i] = i;
    for (int64_t width = 1; width < count; width *= 2) {
        for (int64_t start = 0; start < count; start += 2 * width) {
            int64_t middle = ir_min(start + width, count), end = ir_min(middle + width, count);
            for (int64_t left = start, right = middle, to = start; to < end; to++) {
                bool takes_right =
                    left == middle ||
                    (right < end && jinja_less(m, keys.items[order[reverse ? left : right]],
                                               keys.items[order[reverse ? right : left]]));
                merged[to] = order[takes_right ? right++ : left++];
            }
        }
        memcpy(order, merged, items.count * sizeof *order);
    }
    struct jinja_list sorted = {0};
    for (int64_t i = 0; i < count; i++)
        jinja_push(m, &sorted, items.items[order[i]]);
    return sorted;
}
