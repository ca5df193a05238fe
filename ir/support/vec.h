/* Arrays that grow with the input. A zeroed vector is empty; its owner frees `items`. */
#ifndef IR_SUPPORT_VEC_H
#define IR_SUPPORT_VEC_H

#include <stdbool.h>
#include <stddef.h>

#define IR_VEC(type)            \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Appends an item. False when memory runs out, with the vector unchanged. */
#define ir_vec_push(vec, ...)                                                                      \
    (((vec)->count < (vec)->capacity ||                                                            \
      ((vec)->items =                                                                              \
           ir_vec_grow((vec)->items, &(vec)->capacity, (size_t)sizeof(__typeof__(*(vec)->items))), \
       (vec)->count < (vec)->capacity)) &&                                                         \
     ((vec)->items[(vec)->count] = (__VA_ARGS__), ++(vec)->count))

/* Returns the items in a larger block, or where they were if there is none to be had. */
void *ir_vec_grow(void *items, size_t *capacity, size_t item_bytes);

#endif
