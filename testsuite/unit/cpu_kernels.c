// RUN: %self
/* Every kernel set that this processor runs, against plain loops in double precision. Operands
 * are allocated at their exact sizes, so a sanitizer sees any read past a ragged edge. */
#include "ir/eval/random.h"
#include "ir/support/fp16.h"
#include "runtime/cpu/gemm.h"
#include "testsuite/support/check.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

static struct cpu_matrix random_matrix(struct ir_random *random, int64_t rows, int64_t cols)
{
    struct cpu_matrix m = {.dtype = ir_random_below(random, 2) ? IR_F16 : IR_F32};
    int64_t step = ir_random_below(random, 8) ? 1 : 2, gap = ir_random_below(random, 3);
    bool by_rows = ir_random_below(random, 2);
    m.row_stride = by_rows ? cols * step + gap : step;
    m.col_stride = by_rows ? step : rows * step + gap;
    int64_t count = (rows - 1) * m.row_stride + (cols - 1) * m.col_stride + 1;
    REQUIRE((m.data = malloc((size_t)count * ir_dtype_bytes(m.dtype))));
    for (int64_t i = 0; i < count; i++)
        ir_store_element(m.dtype, m.data, i, 2 * ir_random_uniform(random) - 1);
    return m;
}

static double *values_of(struct cpu_matrix m, int64_t rows, int64_t cols)
{
    double *values = calloc((size_t)(rows * cols), sizeof *values);
    REQUIRE(values);
    for (int64_t i = 0; i < rows * cols; i++)
        values[i] = ir_load_element(m.dtype, cpu_matrix_at(m, i / cols, i % cols).data, 0);
    return values;
}

struct gemm {
    const struct cpu_kernels *kernels;
    struct cpu_matrix a, b, c;
};

static void give_operands(const void *user, int64_t batch, struct cpu_matrix *out_a,
                          struct cpu_matrix *out_b)
{
    (void)batch;
    const struct gemm *gemm = user;
    *out_a = gemm->a;
    *out_b = gemm->b;
}

static void prefetch(const void *user, const struct cpu_piece *piece, struct cpu_prefetch *prefetch)
{
    const struct gemm *gemm = user;
    cpu_prefetch_add(prefetch, cpu_matrix_at(gemm->c, piece->row, piece->col), piece->rows,
                     piece->cols);
}

static void store_piece(const void *user, const struct cpu_piece *piece, struct cpu_tile result,
                        int thread)
{
    (void)thread;
    const struct gemm *gemm = user;
    gemm->kernels->store(cpu_matrix_at(gemm->c, piece->row, piece->col), result, piece->rows,
                         piece->cols);
}

static void check_gemm(struct cpu_machine *machine, struct ir_random *random, struct cpu_sizes n)
{
    struct cpu_matrix a = random_matrix(random, n.rows, n.depth);
    struct cpu_matrix b = random_matrix(random, n.depth, n.cols);
    struct cpu_matrix c = random_matrix(random, n.rows, n.cols);
    double *left = values_of(a, n.rows, n.depth), *right = values_of(b, n.depth, n.cols);
    struct gemm gemm = {machine->kernels, a, b, c};
    REQUIRE(cpu_product_reserve(machine, 1, n));
    machine->tuner = (struct cpu_prefetch_tuner){
        .current = (enum cpu_prefetch_strategy)ir_random_below(random, CPU_PREFETCH_COUNT)};
    cpu_product_run(machine,
                    &(struct cpu_product){1, n, give_operands, prefetch, store_piece, &gemm, NULL});
    double *after = values_of(c, n.rows, n.cols);

    for (int64_t i = 0; i < n.rows * n.cols; i++) {
        double sum = 0, magnitude = 1;
        for (int64_t k = 0; k < n.depth; k++) {
            double term = left[i / n.cols * n.depth + k] * right[k * n.cols + i % n.cols];
            sum += term;
            magnitude += fabs(term);
        }
        double rounding = c.dtype == IR_F16 ? fabs(sum) * 0x1p-11 : 0;
        if (!CHECK_NEAR(after[i], sum, rounding + 4 * FLT_EPSILON * magnitude)) {
            printf("%s, %d x %d x %d\n", machine->kernels->name, (int)n.rows, (int)n.cols,
                   (int)n.depth);
            break;
        }
    }
    void *owned[] = {a.data, b.data, c.data, left, right, after};
    for (size_t i = 0; i < IR_COUNT_OF(owned); i++)
        free(owned[i]);
}

static void test_gemm(struct cpu_machine *machine)
{
    static const int64_t small[] = {1, 2, 3, 5, 8, 13, 16, 24, 25, 31, 33, 49};
    static const struct cpu_sizes large[] = {
        {97, 35, 257}, {25, 300, 70}, {1, 515, 300}, {300, 1, 515}, {11, 3, 22000}, {26, 25, 600},
    };
    struct ir_random random = ir_random_start(1, "gemm");
    for (int i = 0; i < 200; i++) {
        int64_t sizes[3];
        for (int axis = 0; axis < 3; axis++)
            sizes[axis] = small[ir_random_below(&random, IR_COUNT_OF(small))];
        check_gemm(machine, &random, (struct cpu_sizes){sizes[0], sizes[1], sizes[2]});
    }
    for (size_t i = 0; i < 4 * IR_COUNT_OF(large); i++)
        check_gemm(machine, &random, large[i % IR_COUNT_OF(large)]);
}

/* Stealing must give each column to one thread, whichever of them get to run. */
static void test_streams_on_many_threads(void)
{
    struct cpu_machine machine;
    struct ir_error err;
    struct ir_random random = ir_random_start(1, "streams");
    REQUIRE(cpu_machine_init(&machine, 5, &err));
    for (int i = 0; i < 6; i++)
        check_gemm(&machine, &random, (struct cpu_sizes){1 + i % 2, i < 3 ? 40 : 777, 700});
    cpu_machine_fini(&machine);
}

static enum anert_cblas cblas_after_a_large_product(struct cpu_machine *machine)
{
    struct ir_error err;
    REQUIRE(cpu_cblas_init(&machine->cblas, ANERT_CBLAS_AUTO, &err));
    enum anert_cblas at_first = machine->cblas.use;
    REQUIRE(cpu_product_reserve(machine, 1, (struct cpu_sizes){48, 1000, 1000}));
    CHECK_INT(machine->cblas.use, at_first);
    REQUIRE(cpu_product_reserve(machine, 1, (struct cpu_sizes){300, 300, 300}));
    enum anert_cblas use = machine->cblas.use;
    cpu_cblas_fini(&machine->cblas);
    return use;
}

static void test_cblas_settings(struct cpu_machine *machine)
{
    struct ir_error err;
    setenv("ANERT_CBLAS", "maybe", 1);
    CHECK(!cpu_cblas_init(&machine->cblas, ANERT_CBLAS_AUTO, &err));
    CHECK_CONTAINS(err.message, "ANERT_CBLAS is 'maybe'; choose auto, on or off");
    setenv("ANERT_CBLAS", "on", 1);
    setenv("ANERT_CBLAS_LIBRARY", "./no-such-cblas", 1);
    CHECK(!cpu_cblas_init(&machine->cblas, ANERT_CBLAS_AUTO, &err));
    CHECK_CONTAINS(err.message, "no-such-cblas");
    CHECK(cpu_cblas_init(&machine->cblas, ANERT_CBLAS_OFF, &err));
    setenv("ANERT_CBLAS", "auto", 1);
    CHECK_INT(cblas_after_a_large_product(machine), ANERT_CBLAS_OFF);
    unsetenv("ANERT_CBLAS_LIBRARY");
}

static int sgemm_calls;
static struct cpu_cblas real_cblas;

static void count_sgemm(int order, int transpose_a, int transpose_b, int rows, int cols, int depth,
                        float alpha, const float *a, int a_stride, const float *b, int b_stride,
                        float beta, float *c, int c_stride)
{
    __atomic_add_fetch(&sgemm_calls, 1, __ATOMIC_RELAXED);
    real_cblas.sgemm(order, transpose_a, transpose_b, rows, cols, depth, alpha, a, a_stride, b,
                     b_stride, beta, c, c_stride);
}

static void test_cblas(struct cpu_machine *machine)
{
    struct ir_error err;
    if (!cpu_cblas_init(&machine->cblas, ANERT_CBLAS_ON, &err)) {
        printf("products through a CBLAS are skipped: %s\n", err.message);
        return;
    }
    real_cblas = machine->cblas;
    machine->cblas.sgemm = count_sgemm;
    struct ir_random random = ir_random_start(1, "cblas");
    check_gemm(machine, &random, (struct cpu_sizes){70, 70, 70});
    CHECK_INT(sgemm_calls, 0);
    for (int i = 0; i < 3; i++) {
        check_gemm(machine, &random, (struct cpu_sizes){259, 65, 1001});
        check_gemm(machine, &random, (struct cpu_sizes){67, 485, 517});
    }
    CHECK_INT(sgemm_calls, 6 * 4);
    cpu_cblas_fini(&machine->cblas);
    CHECK(cblas_after_a_large_product(machine) != ANERT_CBLAS_AUTO);
}

/* Lines of 512 elements make parts of whole half pages, so hinted streams are staggered. */
static void test_the_strategy_changes_no_bit(const struct cpu_kernels *kernels)
{
    enum { ROWS = 4, COLS = 16 * 9 + 3, STRIDE = 160, DEPTH = 512 };
    static float left[ROWS * DEPTH], right[COLS * DEPTH],
        results[CPU_PREFETCH_COUNT][ROWS * STRIDE];
    static uint16_t halves[COLS * DEPTH];
    struct ir_random random = ir_random_start(1, "pace");
    for (size_t i = 0; i < IR_COUNT_OF(right); i++)
        right[i] = left[i % IR_COUNT_OF(left)] = (float)ir_random_normal(&random);
    struct cpu_matrix b = {halves, IR_F16, DEPTH, 1};
    kernels->store(b, cpu_tile_of(right, DEPTH), COLS, DEPTH);
    for (int64_t rows = 1; rows <= ROWS; rows++) {
        memset(results, 0, sizeof results);
        for (enum cpu_prefetch_strategy strategy = 0; strategy < CPU_PREFETCH_COUNT; strategy++) {
            kernels->stream(cpu_tile_of(results[strategy], STRIDE), cpu_tile_of(left, DEPTH),
                            cpu_matrix_transposed(b), rows, COLS, DEPTH, strategy);
            for (int64_t i = 0; i < rows * STRIDE; i++)
                CHECK(results[0][i] == results[strategy][i] &&
                      (results[0][i] != 0) == (i % STRIDE < COLS));
        }
    }
}

static void test_the_fastest_strategy_stays(void)
{
    for (enum cpu_prefetch_strategy best = 0; best < CPU_PREFETCH_COUNT; best++) {
        struct cpu_prefetch_tuner tuner = {0};
        while (cpu_prefetch_tuner_is_choosing(&tuner)) {
            bool disturbed = tuner.trials % 5 == 0;
            cpu_prefetch_tuner_record(&tuner, tuner.current == best ? (disturbed ? 1 : 12)
                                                                    : (disturbed ? 99 : 10));
        }
        CHECK(tuner.current == best);
    }
}

static float apply(const struct cpu_kernels *kernels, enum cpu_function function, float x, float y)
{
    float left[CPU_LANES] = {x}, right[CPU_LANES] = {y};
    cpu_map_pair(kernels, function, cpu_tile_of(left, 0), cpu_tile_of(right, 0), 1, 1);
    return left[0];
}

static void check_relative(float actual, double expected)
{
    CHECK_NEAR(actual, expected, 5 * FLT_EPSILON * fabs(expected));
}

static void test_functions(const struct cpu_kernels *kernels)
{
    for (int i = -4000; i <= 4000; i++) {
        float x = 86 * powf((float)i / 4000, 3);
        check_relative(apply(kernels, CPU_EXP, x, 0), exp((double)x));
        check_relative(apply(kernels, CPU_TANH, x, 0), tanh((double)x));
        check_relative(apply(kernels, CPU_SIGMOID, x, 0), 1 / (1 + exp((double)-x)));
        check_relative(apply(kernels, CPU_ERF, x, 0), erf((double)x));
        double gelu = x * erfc(-x * M_SQRT1_2) / 2;
        CHECK_NEAR(apply(kernels, CPU_GELU, x, 0), gelu, 2e-5 * fabs(gelu) + 1e-36);
        CHECK(apply(kernels, CPU_ROUND_TO_F16, x, 0) == ir_f16_round(x));
    }
    check_relative(apply(kernels, CPU_EXP, 88.7F, 0), exp((double)88.7F));
    CHECK(apply(kernels, CPU_EXP, 88.8F, 0) == INFINITY);
    CHECK(apply(kernels, CPU_EXP, INFINITY, 0) == INFINITY);
    CHECK(apply(kernels, CPU_EXP, -INFINITY, 0) == 0);
    CHECK(apply(kernels, CPU_TANH, INFINITY, 0) == 1);
    CHECK(apply(kernels, CPU_TANH, -INFINITY, 0) == -1);
    CHECK(apply(kernels, CPU_SIGMOID, -INFINITY, 0) == 0);
    CHECK(apply(kernels, CPU_ROUND_TO_F16, 65520, 0) == INFINITY);

    /* Training finds an overflow by its NaNs, so nothing may swallow one. */
    CHECK(isnan(apply(kernels, CPU_EXP, NAN, 0)) && isnan(apply(kernels, CPU_TANH, NAN, 0)));
    for (enum cpu_function function = CPU_MAXIMUM; function <= CPU_MINIMUM; function++)
        CHECK(isnan(apply(kernels, function, NAN, 1)) && isnan(apply(kernels, function, 1, NAN)));
}

static void test_rounding_logs_and_sines(const struct cpu_kernels *kernels)
{
    for (int i = -4000; i <= 4000; i++) {
        float x = (float)i / 4 * (i % 3 ? 1 : 9.73F), size = exp2f((float)i / 29 - 10);
        CHECK(apply(kernels, CPU_ROUND, x, 0) == rintf(x));
        CHECK(apply(kernels, CPU_FLOOR, x, 0) == floorf(x));
        CHECK(apply(kernels, CPU_FLOOR, -size, 0) == floorf(-size));
        CHECK_NEAR(apply(kernels, CPU_SIN, x, 0), sin((double)x), 2 * FLT_EPSILON);
        CHECK_NEAR(apply(kernels, CPU_COS, x, 0), cos((double)x), 2 * FLT_EPSILON);
        check_relative(apply(kernels, CPU_LOG, size, 0), log((double)size));
        check_relative(apply(kernels, CPU_SOFTPLUS, x / 128, 0), log1p(exp((double)x / 128)));
    }
    CHECK(apply(kernels, CPU_LOG, 0, 0) == -INFINITY && isnan(apply(kernels, CPU_LOG, -1, 0)));
    CHECK(apply(kernels, CPU_SOFTPLUS, -INFINITY, 0) == 0);
    CHECK(apply(kernels, CPU_COS, 0, 0) == 1 && apply(kernels, CPU_SIN, (float)-M_PI_2, 0) == -1);
    for (enum cpu_function function = CPU_ROUND; function <= CPU_COS; function++) {
        float at_infinity = apply(kernels, function, INFINITY, 0);
        CHECK(function >= CPU_SIN ? isnan(at_infinity) : at_infinity == INFINITY);
        CHECK(isnan(apply(kernels, function, NAN, 0)));
    }
}

static void test_override(void)
{
    struct ir_error err;
    setenv("ANERT_CPU_KERNELS", "portable", 1);
    CHECK_STRING(cpu_kernels_choose(&err)->name, "portable");
    setenv("ANERT_CPU_KERNELS", "sse", 1);
    CHECK(!cpu_kernels_choose(&err));
    CHECK_CONTAINS(err.message, "ANERT_CPU_KERNELS is 'sse', but this processor runs only: ");
    unsetenv("ANERT_CPU_KERNELS");
}

int main(void)
{
    test_override();
    test_the_fastest_strategy_stays();
    struct cpu_machine machine;
    struct ir_error err;
    REQUIRE(cpu_machine_init(&machine, 2, &err));
    test_streams_on_many_threads();
    test_cblas_settings(&machine);
    test_cblas(&machine);
    for (int set = 0; (machine.kernels = cpu_kernels_available(set)); set++) {
        test_gemm(&machine);
        test_the_strategy_changes_no_bit(machine.kernels);
        test_functions(machine.kernels);
        test_rounding_logs_and_sines(machine.kernels);
    }
    cpu_machine_fini(&machine);
    return check_status();
}
