// RUN: %self
/* Products with compressed weights, in every kernel set that this processor runs, against plain
 * loops in double precision. Codes are allocated at their exact sizes, so a sanitizer sees any read
 * past their end. */
#include "ir/eval/random.h"
#include "runtime/cpu/integer_gemm.h"
#include "testsuite/support/check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum numbers { EXACT, RANDOM, EXTREME }; /* EXACT ones lose nothing to rounding. */

struct trial {
    enum ir_storage storage;
    enum numbers weights, activations;
    int64_t outputs, tokens, depth, batches, first_row, group_rows;
    bool is_left, tokens_are_dense;
};

struct operands {
    const struct trial *trial;
    const struct cpu_kernels *kernels;
    struct rt_compressed weight;
    double *values; /* Of the weight. */
    float *x, *y;
};

static struct ir_random randomness;
static struct ir_arena arena;

static int64_t below(int64_t limit)
{
    return ir_random_below(&randomness, limit);
}

static void *allocate(int64_t count, size_t size)
{
    void *items = ir_arena_array(&arena, (size_t)count, size);
    REQUIRE(items);
    return items;
}

static float number(enum numbers kind, int limit)
{
    if (kind == EXTREME)
        return -127.3F;
    return kind == EXACT ? (float)(below(2 * limit) - limit) / 64
                         : (float)(4 * ir_random_uniform(&randomness) - 2);
}

static void make_weight(struct operands *o)
{
    const struct trial *t = o->trial;
    int bits = ir_encodings[t->storage].bits;
    bool scaled = t->storage == IR_STORE_I8;
    int64_t rows = ir_round_up(t->first_row + t->outputs, t->group_rows);
    int64_t count = scaled ? rows : rows / t->group_rows << bits;
    float *numbers = allocate(count, sizeof *numbers);
    /* Exact tables have one unit, or each its own. */
    int64_t units = 1 + 3 * below(2);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = scaled && t->weights == EXACT
                         ? (float)(1 << i % units)
                         : number(t->weights, 128) * (float)(1 << (i >> bits) % units);
    uint8_t *codes = calloc((size_t)(rows * t->depth * bits / 8), 1);
    REQUIRE(codes);
    o->values = allocate(rows * t->depth, sizeof *o->values);
    for (int64_t i = 0; i < rows * t->depth; i++) {
        int64_t code = t->weights == EXTREME ? 1 << (bits - 1) : below(1 << bits);
        for (int bit = 0; bit < bits; bit++)
            codes[(i * bits + bit) / 8] |= (code >> bit & 1) << (i * bits + bit) % 8;
        o->values[i] = scaled ? numbers[i / t->depth] * (double)(int8_t)code
                              : numbers[(i / t->depth / t->group_rows << bits) + code];
    }
    o->weight = (struct rt_compressed){
        t->storage,   codes, rows, t->depth, scaled ? numbers : NULL, scaled ? NULL : numbers,
        t->group_rows};
}

/* [depth, tokens] */
static struct cpu_matrix activations(const struct operands *o, int64_t batch)
{
    const struct trial *t = o->trial;
    return (struct cpu_matrix){o->x + batch * t->depth * t->tokens, IR_F32,
                               t->tokens_are_dense ? t->tokens : 1,
                               t->tokens_are_dense ? 1 : t->depth};
}

static void give_operands(const void *user, int64_t batch, struct cpu_matrix *out_a,
                          struct cpu_matrix *out_b)
{
    *out_b = activations(user, batch);
    *out_a = cpu_matrix_transposed(*out_b);
}

static void prefetch(const void *user, const struct cpu_piece *piece, struct cpu_prefetch *prefetch)
{
    (void)user, (void)piece, (void)prefetch;
}

/* Into [batches, outputs, tokens]. */
static void store_piece(const void *user, const struct cpu_piece *piece, struct cpu_tile result,
                        int thread)
{
    (void)thread;
    const struct operands *o = user;
    const struct trial *t = o->trial;
    struct cpu_matrix y = {o->y + piece->batch * t->outputs * t->tokens, IR_F32, t->tokens, 1};
    y = t->is_left ? y : cpu_matrix_transposed(y);
    o->kernels->store(cpu_matrix_at(y, piece->row, piece->col), result, piece->rows, piece->cols);
}

static struct operands make_operands(const struct trial *t)
{
    struct operands o = {.trial = t};
    make_weight(&o);
    o.x = allocate(t->batches * t->depth * t->tokens, sizeof *o.x);
    for (int64_t i = 0; i < t->batches * t->depth * t->tokens; i++)
        o.x[i] = number(t->activations, 16000);
    return o;
}

static void multiply(struct cpu_machine *machine, struct operands *o)
{
    const struct trial *t = o->trial;
    REQUIRE(cpu_compressed_fits(&o->weight));
    struct cpu_coded_operand coded = {cpu_compressed_create(&arena, &o->weight), t->first_row,
                                      t->is_left};
    struct cpu_sizes sizes = {t->is_left ? t->outputs : t->tokens,
                              t->is_left ? t->tokens : t->outputs, t->depth};
    CHECK(t->weights != EXACT || coded.weight->planes == 1);
    o->kernels = machine->kernels;
    o->y = allocate(t->batches * t->outputs * t->tokens, sizeof *o->y);
    REQUIRE(cpu_integer_product_reserve(machine, t->batches, sizes, &coded));
    cpu_integer_product_run(
        machine,
        &(struct cpu_product){t->batches, sizes, give_operands, prefetch, store_piece, .user = o},
        &coded);
}

static void release(struct operands *o)
{
    free((void *)o->weight.codes);
    ir_arena_fini(&arena);
}

/* Rounding moves an activation or an entry by at most 2^-15 of the largest, and a little more. Such
 * errors are independent, so the bound is five of their sum's deviations. */
static bool check_element(const struct operands *o, int64_t batch, int64_t output, int64_t token)
{
    const struct trial *t = o->trial;
    const double *w = o->values + (t->first_row + output) * t->depth;
    double sum = 0, w_squares = 0, x_squares = 0, x_top = 0;
    for (int64_t k = 0; k < t->depth; k++) {
        double x = *(float *)cpu_matrix_at(activations(o, batch), k, token).data;
        sum += w[k] * x;
        w_squares += w[k] * w[k];
        x_squares += x * x;
        x_top = fmax(x_top, fabs(x));
    }
    double rounding = t->activations == RANDOM ? x_top * sqrt(w_squares) : 0;
    if (t->weights == RANDOM && o->weight.tables)
        rounding += 16 * sqrt(x_squares);
    double bound = 3 * 0x1p-15 * rounding + 0x1p-21 * sqrt(w_squares * x_squares);
    if (t->activations == EXTREME)
        bound = 0x1p-14 * fabs(sum);
    return CHECK_NEAR(o->y[(batch * t->outputs + output) * t->tokens + token], sum, bound);
}

static void check_product(struct cpu_machine *machine, struct trial t)
{
    struct operands o = make_operands(&t);
    float *row = allocate(t.depth, sizeof *row);
    rt_compressed_row(&o.weight, t.first_row, row);
    for (int64_t k = 0; k < t.depth; k++)
        CHECK(row[k] == (float)o.values[t.first_row * t.depth + k]);
    multiply(machine, &o);
    for (int64_t i = 0; i < t.batches * t.outputs * t.tokens; i++) {
        if (!check_element(&o, i / t.tokens / t.outputs, i / t.tokens % t.outputs, i % t.tokens)) {
            printf("%s, %s, %d x %d x %d\n", machine->integer->name,
                   ir_encodings[t.storage].mil_name, (int)t.outputs, (int)t.tokens, (int)t.depth);
            break;
        }
    }
    release(&o);
}

static const enum ir_storage storages[] = {IR_STORE_I8, IR_STORE_U8, IR_STORE_U6, IR_STORE_U4,
                                           IR_STORE_U3, IR_STORE_U2, IR_STORE_U1};

static struct trial random_trial(enum ir_storage storage, int64_t outputs, int64_t tokens,
                                 int64_t depth)
{
    while (depth * ir_encodings[storage].bits % 8)
        depth++;
    return (struct trial){storage,
                          (enum numbers)below(2),
                          (enum numbers)below(2),
                          outputs,
                          tokens,
                          depth,
                          1 + (below(4) == 0),
                          below(2) * 5,
                          (int64_t[]){1, 16, 16, 20}[below(4)],
                          below(2),
                          below(2)};
}

static void test_shapes(struct cpu_machine *machine)
{
    static const int64_t small[] = {1, 1, 2, 3, 7, 8, 9, 16, 17, 33, 49, 70};
    static const int64_t large[][3] = {{530, 1, 64}, {5, 2, 4200}, {7, 10, 1100}, {3, 530, 9}};
    for (size_t i = 0; i < IR_COUNT_OF(storages); i++) {
        for (int repeat = 0; repeat < 30; repeat++) {
            int64_t n[3];
            for (int axis = 0; axis < 3; axis++)
                n[axis] = small[below(IR_COUNT_OF(small))];
            check_product(machine, random_trial(storages[i], n[0], n[1], n[2]));
        }
        for (size_t j = 0; j < IR_COUNT_OF(large); j++)
            check_product(machine,
                          random_trial(storages[i], large[j][0], large[j][1], large[j][2]));
    }
}

static void test_the_largest_sums_do_not_overflow(struct cpu_machine *machine)
{
    for (int i = 0; i < 4; i++) {
        struct trial t = random_trial(i % 2 ? IR_STORE_I8 : IR_STORE_U4, 3, i / 2 ? 9 : 1, 4096);
        t.weights = t.activations = EXTREME;
        check_product(machine, t);
    }
}

static void test_only_its_own_token_feels_an_odd_value(struct cpu_machine *machine)
{
    const float odd[] = {NAN, INFINITY, -INFINITY, 1e30F};
    for (int i = 0; i < 8; i++) {
        struct trial t = random_trial(IR_STORE_U4, 5, i % 2 ? 20 : 3, 100);
        struct operands o = make_operands(&t);
        *(float *)cpu_matrix_at(activations(&o, 0), 77, 1).data = odd[i / 2];
        for (int64_t k = 0; k < t.depth; k++)
            *(float *)cpu_matrix_at(activations(&o, 0), k, 2).data = 0;
        multiply(machine, &o);
        for (int64_t output = 0; output < t.outputs; output++) {
            check_element(&o, 0, output, 0);
            CHECK(!isfinite(o.y[output * t.tokens + 1]) == !isfinite(odd[i / 2]));
            CHECK(o.y[output * t.tokens + 2] == 0);
        }
        release(&o);
    }
}

static void test_threads_change_no_bit(struct cpu_machine *one, struct cpu_machine *several)
{
    for (int64_t tokens = 1; tokens < 100; tokens *= 6) {
        struct trial t = random_trial(IR_STORE_U6, 350, tokens, 200);
        struct operands o = make_operands(&t);
        multiply(one, &o);
        const float *first = o.y;
        multiply(several, &o);
        CHECK(memcmp(first, o.y, (size_t)(t.batches * t.outputs * tokens) * sizeof *first) == 0);
        release(&o);
    }
}

static void test_what_does_not_fit(void)
{
    float table[16] = {0};
    struct rt_compressed weight = {IR_STORE_U4, NULL, 2, 3, NULL, table, 2};
    CHECK(!cpu_compressed_fits(&weight));
    weight.columns = 4;
    CHECK(cpu_compressed_fits(&weight));
    table[15] = INFINITY;
    CHECK(!cpu_compressed_fits(&weight));
}

int main(void)
{
    struct cpu_machine one, several;
    struct ir_error err;
    REQUIRE(cpu_machine_init(&one, 1, &err) && cpu_machine_init(&several, 3, &err));
    randomness = ir_random_start(1, "integer");
    for (int i = 0; cpu_kernels_available(i); i++) {
        one.kernels = several.kernels = cpu_kernels_available(i);
        one.integer = several.integer = cpu_integer_kernels_for(one.kernels);
        test_shapes(i ? &one : &several);
        test_the_largest_sums_do_not_overflow(&one);
        test_only_its_own_token_feels_an_odd_value(&one);
        test_threads_change_no_bit(&one, &several);
    }
    test_what_does_not_fit();
    cpu_machine_fini(&one);
    cpu_machine_fini(&several);
    return check_status();
}
