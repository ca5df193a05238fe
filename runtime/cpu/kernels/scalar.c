/* What every kernel set does one element at a time. */
#include "ir/support/fp16.h"
#include "runtime/cpu/kernels/sets.h"

/* An element of a tile. i32 arithmetic wraps, so it is done unsigned. */
union lane {
    float real;
    int32_t integer;
    uint32_t bits;
};

static union lane lane_at(struct cpu_tile tile, int64_t row, int64_t col)
{
    union lane lane;
    memcpy(&lane, cpu_tile_at(tile, row, col).data, sizeof lane);
    return lane;
}

void cpu_scalar_load(struct cpu_tile to, struct cpu_matrix from, int64_t rows, int64_t cols)
{
    for (int64_t row = 0; row < rows; row++) {
        float *line = cpu_tile_at(to, row, 0).data;
        for (int64_t col = 0; col < cols; col++) {
            const void *element = cpu_matrix_at(from, row, col).data;
            if (from.dtype == IR_F16)
                line[col] = ir_f16_to_float(*(const uint16_t *)element);
            else if (from.dtype == IR_BOOL)
                line[col] = *(const uint8_t *)element ? 1 : 0;
            else
                memcpy(&line[col], element, sizeof(float));
        }
    }
}

void cpu_scalar_store(struct cpu_matrix to, struct cpu_tile from, int64_t rows, int64_t cols)
{
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t col = 0; col < cols; col++) {
            void *element = cpu_matrix_at(to, row, col).data;
            union lane lane = lane_at(from, row, col);
            if (to.dtype == IR_F16)
                *(uint16_t *)element = ir_f16_from_double(lane.real);
            else if (to.dtype == IR_BOOL)
                *(uint8_t *)element = lane.real != 0;
            else
                memcpy(element, &lane, sizeof lane);
        }
    }
}

static union lane apply(enum cpu_function function, union lane x, union lane y)
{
    switch (function) {
    case CPU_POW:
        return (union lane){.real = powf(x.real, y.real)};
    case CPU_INT_ADD:
        return (union lane){.bits = x.bits + y.bits};
    case CPU_INT_SUB:
        return (union lane){.bits = x.bits - y.bits};
    case CPU_INT_MUL:
        return (union lane){.bits = x.bits * y.bits};
    case CPU_INT_MAXIMUM:
        return x.integer > y.integer ? x : y;
    case CPU_INT_GREATER:
        return (union lane){.real = x.integer > y.integer ? 1 : 0};
    case CPU_INT_EQUAL:
        return (union lane){.real = x.integer == y.integer ? 1 : 0};
    case CPU_INT_TO_FLOAT:
        return (union lane){.real = (float)x.integer};
    case CPU_FLOAT_TO_INT:
        ir_store_element(IR_I32, &x.integer, 0, x.real);
        return x;
    default:
        return x;
    }
}

void cpu_scalar_map(enum cpu_function function, struct cpu_tile to, const struct cpu_tile *operands,
                    int64_t rows, int64_t cols)
{
    for (int64_t row = 0; row < rows; row++) {
        union lane result;
        for (int64_t col = 0; col < cols; col++) {
            if (col == 0 || !to.splat)
                result =
                    apply(function, lane_at(operands[0], row, col), lane_at(operands[1], row, col));
            memcpy(to.data + row * to.stride + col, &result, sizeof result);
        }
    }
}

float cpu_scalar_fold(enum cpu_function function, const float *first, int64_t count, int64_t step)
{
    struct cpu_tile column = cpu_tile_of((float *)first, step);
    union lane result = lane_at(column, 0, 0);
    for (int64_t i = 1; i < count; i++)
        result = apply(function, result, lane_at(column, i, 0));
    return result.real;
}
