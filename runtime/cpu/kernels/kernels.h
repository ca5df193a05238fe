/* The inner loops. They are written once, in kernels/, and compiled for each instruction set. */
#ifndef RUNTIME_CPU_KERNELS_H
#define RUNTIME_CPU_KERNELS_H

#include "runtime/cpu/kernels/geometry.h"
#include "runtime/cpu/kernels/matrix.h"
#include "runtime/cpu/kernels/prefetch_strategy.h"

/* What `multiply` works on. Every set's panel sizes divide CPU_BLOCK_ROWS and CPU_PANEL_COLS. */
#define CPU_BLOCK_ROWS 48
#define CPU_BLOCK_DEPTH 256
#define CPU_PANEL_COLS 32

/* Spreads a block's rows over the cache's sets. */
#define CPU_BLOCK_STRIDE (CPU_BLOCK_DEPTH + CPU_LANES)

/* Elementwise functions. */
enum cpu_function {
    CPU_COPY,
    CPU_ADD,
    CPU_SUB,
    CPU_MUL,
    CPU_DIV,
    CPU_MAXIMUM,
    CPU_MINIMUM,
    CPU_GREATER,
    CPU_EQUAL,
    CPU_SELECT,
    CPU_NEG,
    CPU_ABS,
    CPU_EXP,
    CPU_SQRT,
    CPU_RSQRT,
    CPU_TANH,
    CPU_SIGMOID,
    CPU_ERF,
    CPU_GELU,
    CPU_GELU_TANH,
    CPU_MUL_ADD,
    CPU_HARD_SIGMOID, /* CPU_MUL_ADD, held between 0 and 1. */
    CPU_HARD_SWISH,   /* x times its CPU_HARD_SIGMOID. */
    CPU_TANH_GATE,    /* (1 + tanh(x (y x^2 + z))) / 2, as in a gelu that is written out. */
    CPU_RELU,
    CPU_ADD_RELU,  /* Of the sum of two operands, */
    CPU_ADD3_RELU, /* or of three. */
    CPU_CLIP,      /* Between two bounds that are not NaN. */
    CPU_ROUND_TO_F16,
    CPU_ROUND,
    CPU_FLOOR,
    CPU_LOG,
    CPU_SOFTPLUS,
    CPU_SIN,
    CPU_COS,
    /* The rest are rare, and go one element at a time. */
    CPU_POW,
    CPU_INT_ADD,
    CPU_INT_SUB,
    CPU_INT_MUL,
    CPU_INT_MAXIMUM,
    CPU_INT_GREATER,
    CPU_INT_EQUAL,
    CPU_INT_TO_FLOAT,
    CPU_FLOAT_TO_INT,
};

/* `count` runs of bytes, `stride_bytes` apart. */
struct cpu_runs {
    const char *first;
    int64_t count, run_bytes, stride_bytes;
};

/* Memory that `multiply` fetches while it computes, for what comes after it. */
struct cpu_prefetch {
    int count;
    struct cpu_runs at[4];
};

/* Adds the memory under a matrix, if that is dense one way and there is room. */
void cpu_prefetch_add(struct cpu_prefetch *prefetch, struct cpu_matrix matrix, int64_t rows,
                      int64_t cols);

/* The right operand of `multiply`, cut into panels of `panel_cols` columns. */
struct cpu_panels {
    const float *data;
    int64_t stride, panel_stride;
};

typedef void cpu_stream_kernel(struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b,
                               int64_t rows, int64_t cols, int64_t depth,
                               enum cpu_prefetch_strategy strategy);

struct cpu_kernels {
    const char *name;
    int panel_cols;

    /* Between a matrix and a tile. They touch no element of the matrix beyond those named. */
    void (*load)(struct cpu_tile to, struct cpu_matrix from, int64_t rows, int64_t cols);
    void (*store)(struct cpu_matrix to, struct cpu_tile from, int64_t rows, int64_t cols);

    /* `to` may be one of the three operands, of which the function reads as many as it takes. */
    void (*map)(enum cpu_function function, struct cpu_tile to, const struct cpu_tile *operands,
                int64_t rows, int64_t cols);

    /* With a sum or maximum. `fold_rows` leaves one row; `fold_cols` leaves a splat tile. */
    void (*fold_rows)(enum cpu_function function, struct cpu_tile to, struct cpu_tile from,
                      int64_t rows, int64_t cols);
    void (*fold_cols)(enum cpu_function function, struct cpu_tile to, struct cpu_tile from,
                      int64_t rows, int64_t cols);

    /* Along each row and in place, but for the division. `shares`, a splat tile, gets the factor
     * that each row still lacks. */
    void (*softmax)(struct cpu_tile tile, struct cpu_tile shares, int64_t rows, int64_t cols);

    /* c = a b, or with `add` c += a b. It reads `b` in whole vectors, and writes `c` in those and
     * in pairs of rows. */
    void (*multiply)(struct cpu_tile c, struct cpu_tile a, struct cpu_panels b, int64_t rows,
                     int64_t cols, int64_t depth, bool add, const struct cpu_prefetch *next);

    /* c += a b for a few rows, reading `b` where it is and only once. `b` holds floats, and one
     * of its strides is 1. */
    cpu_stream_kernel *stream;
    /* The same, but faster for the keys or values of a head. Its sums take another order. */
    cpu_stream_kernel *stream_short;

    /* As `load`, from the windows of an image. It may write a vector past the last column. */
    void (*load_windows)(struct cpu_tile to, struct cpu_matrix image,
                         const struct cpu_windows *windows, struct cpu_window_range range);

    /* Some places and channels of a depthwise conv or a max pool. `filters` has those channels. */
    void (*slide)(struct cpu_tile to, struct cpu_tile filters, struct cpu_matrix image,
                  const struct cpu_windows *windows, struct cpu_window_range range);

    /* The transforms of Winograd's method. The rows of a range are squares. `winograd_filters`
     * takes nine rows for each channel, and writes one panel, `offset` into each point's tile.
     * `winograd_results` writes the top places of all its squares, then the next, and so on. */
    void (*winograd_pixels)(const struct cpu_points *to, struct cpu_matrix image,
                            const struct cpu_windows *windows, struct cpu_window_range range);
    void (*winograd_filters)(const struct cpu_points *to, int64_t offset, struct cpu_tile taps,
                             int64_t channels, int64_t cols);
    void (*winograd_results)(struct cpu_tile to, const struct cpu_points *from,
                             struct cpu_window_range range);
};

/* A packed block has all the rows of one panel, and then those of the next. */
static inline struct cpu_panels cpu_packed(const struct cpu_kernels *kernels, const float *block,
                                           int64_t depth)
{
    return (struct cpu_panels){block, kernels->panel_cols, kernels->panel_cols * depth};
}

/* The left operand of `multiply`: where it lies if that will do, or else loaded into `block`. */
static inline struct cpu_tile cpu_left_operand(const struct cpu_kernels *kernels, float *block,
                                               struct cpu_matrix a, int64_t rows, int64_t depth)
{
    if (a.dtype == IR_F32 && a.col_stride == 1)
        return cpu_tile_of(a.data, a.row_stride);
    kernels->load(cpu_tile_of(block, CPU_BLOCK_STRIDE), a, rows, depth);
    return cpu_tile_of(block, CPU_BLOCK_STRIDE);
}

/* x = function(x, y). */
static inline void cpu_map_pair(const struct cpu_kernels *kernels, enum cpu_function function,
                                struct cpu_tile x, struct cpu_tile y, int64_t rows, int64_t cols)
{
    kernels->map(function, x, (struct cpu_tile[]){x, y, y}, rows, cols);
}

/* The sets that this processor can run, fastest first; NULL past the last. */
const struct cpu_kernels *cpu_kernels_available(int index);

/* The set that ANERT_CPU_KERNELS names, or the fastest. NULL if that name is not available. */
const struct cpu_kernels *cpu_kernels_choose(struct ir_error *err);

#endif
