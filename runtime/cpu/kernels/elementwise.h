/* Kernels that compute within tiles: elementwise functions, reductions and softmax. */

INLINE vec apply(enum cpu_function function, vec x, vec y, vec z)
{
    switch (function) {
    case CPU_ADD:
        return x + y;
    case CPU_SUB:
        return x - y;
    case CPU_MUL:
        return x * y;
    case CPU_DIV:
        return x / y;
    case CPU_MAXIMUM:
        return v_maximum(x, y);
    case CPU_MINIMUM:
        return v_minimum(x, y);
    case CPU_GREATER:
        return v_truth(x > y);
    case CPU_EQUAL:
        return v_truth(x == y);
    case CPU_SELECT:
        return v_select(x == v_splat(0), z, y);
    case CPU_NEG:
        return -x;
    case CPU_ABS:
        return v_abs(x);
    case CPU_EXP:
        return v_exp(x);
    case CPU_SQRT:
        return v_sqrt(x);
    case CPU_RSQRT:
        return 1.0F / v_sqrt(x);
    case CPU_TANH:
        return v_tanh(x);
    case CPU_SIGMOID:
        return v_sigmoid(x);
    case CPU_ERF:
        return v_erf(x);
    case CPU_GELU:
        return v_gelu(x);
    case CPU_GELU_TANH:
        return v_gelu_tanh(x);
    case CPU_MUL_ADD:
        return v_fma(x, y, z);
    case CPU_HARD_SIGMOID:
        return v_min(v_splat(1), v_max(v_splat(0), v_fma(x, y, z)));
    case CPU_HARD_SWISH:
        return x * v_min(v_splat(1), v_max(v_splat(0), v_fma(x, y, z)));
    case CPU_TANH_GATE: /* The formula reaches 0, and a huge x may be multiplied by it. */
        return (v_sigmoid((x + x) * v_fma(x * x, y, z)) + 0.5F) - 0.5F;
    case CPU_RELU:
        return v_max(v_splat(0), x);
    case CPU_ADD_RELU:
        return v_max(v_splat(0), x + y);
    case CPU_ADD3_RELU:
        return v_max(v_splat(0), x + y + z);
    case CPU_CLIP:
        return v_min(z, v_max(y, x));
    case CPU_ROUND_TO_F16:
        return v_round_to_f16(x);
    case CPU_ROUND:
        return v_round(x);
    case CPU_FLOOR:
        return v_floor(x);
    case CPU_LOG:
        return v_log(x);
    case CPU_SOFTPLUS:
        return v_softplus(x);
    case CPU_SIN:
        return v_sine(x, false);
    case CPU_COS:
        return v_sine(x, true);
    default:
        return x;
    }
}

INLINE void map_with(enum cpu_function function, struct cpu_tile to,
                     const struct cpu_tile *operands, int64_t rows, int64_t cols)
{
    const struct cpu_tile x = operands[0], y = operands[1], z = operands[2];
    /* As masks on the column, so that one loop serves every way of broadcasting. */
    const int64_t in_x = x.splat ? 0 : -1, in_y = y.splat ? 0 : -1, in_z = z.splat ? 0 : -1;
    for (int64_t row = 0; row < rows; row++) {
        TWICE_UNROLLED
        for (int64_t col = 0; col < cols; col += LANES) {
            vec result = apply(function, v_load(x.data + row * x.stride + (col & in_x)),
                               v_load(y.data + row * y.stride + (col & in_y)),
                               v_load(z.data + row * z.stride + (col & in_z)));
            v_store(to.data + row * to.stride + col, result);
        }
    }
}

/* Each case gets a loop of its own, with the function known. */
#define MAP_CASE(function)                            \
    case function:                                    \
        map_with(function, to, operands, rows, cols); \
        break

static TARGET void map(enum cpu_function function, struct cpu_tile to,
                       const struct cpu_tile *operands, int64_t rows, int64_t cols)
{
    switch (function) {
        MAP_CASE(CPU_COPY);
        MAP_CASE(CPU_ADD);
        MAP_CASE(CPU_SUB);
        MAP_CASE(CPU_MUL);
        MAP_CASE(CPU_DIV);
        MAP_CASE(CPU_MAXIMUM);
        MAP_CASE(CPU_MINIMUM);
        MAP_CASE(CPU_GREATER);
        MAP_CASE(CPU_EQUAL);
        MAP_CASE(CPU_SELECT);
        MAP_CASE(CPU_NEG);
        MAP_CASE(CPU_ABS);
        MAP_CASE(CPU_EXP);
        MAP_CASE(CPU_SQRT);
        MAP_CASE(CPU_RSQRT);
        MAP_CASE(CPU_TANH);
        MAP_CASE(CPU_SIGMOID);
        MAP_CASE(CPU_ERF);
        MAP_CASE(CPU_GELU);
        MAP_CASE(CPU_GELU_TANH);
        MAP_CASE(CPU_MUL_ADD);
        MAP_CASE(CPU_HARD_SIGMOID);
        MAP_CASE(CPU_HARD_SWISH);
        MAP_CASE(CPU_TANH_GATE);
        MAP_CASE(CPU_RELU);
        MAP_CASE(CPU_ADD_RELU);
        MAP_CASE(CPU_ADD3_RELU);
        MAP_CASE(CPU_CLIP);
        MAP_CASE(CPU_ROUND_TO_F16);
        MAP_CASE(CPU_ROUND);
        MAP_CASE(CPU_FLOOR);
        MAP_CASE(CPU_LOG);
        MAP_CASE(CPU_SOFTPLUS);
        MAP_CASE(CPU_SIN);
        MAP_CASE(CPU_COS);
    default:
        cpu_scalar_map(function, to, operands, rows, cols);
    }
}

/* Combines `count` vectors, `step` floats apart. Partial results of 64 at a time keep the
 * rounding error of a long sum small, and two chains keep the processor busy. */
INLINE vec fold_vectors(bool maximum, const float *first, int64_t count, int64_t step)
{
    const vec identity = v_splat(maximum ? -INFINITY : 0);
    vec total = identity;
    for (int64_t i = 0; i < count;) {
        vec even = identity, odd = identity;
        int64_t end = ir_min(i + 64, count);
        for (; i + 2 <= end; i += 2) {
            even = v_combine(maximum, v_load(first + i * step), even);
            odd = v_combine(maximum, v_load(first + (i + 1) * step), odd);
        }
        if (i < end)
            even = v_combine(maximum, v_load(first + i++ * step), even);
        total = v_combine(maximum, total, v_combine(maximum, even, odd));
    }
    return total;
}

static TARGET vec fold_strided(bool maximum, const float *first, int64_t count, int64_t step)
{
    return maximum ? fold_vectors(true, first, count, step)
                   : fold_vectors(false, first, count, step);
}

static TARGET void fold_rows(enum cpu_function function, struct cpu_tile to, struct cpu_tile from,
                             int64_t rows, int64_t cols)
{
    bool vectors = function == CPU_ADD || function == CPU_MAXIMUM;
    for (int64_t col = 0; col < cols; col += vectors ? LANES : 1) {
        const float *top = cpu_tile_at(from, 0, col).data;
        if (vectors)
            v_store(to.data + col, fold_strided(function == CPU_MAXIMUM, top, rows, from.stride));
        else
            to.data[col] = cpu_scalar_fold(function, top, rows, from.stride);
    }
}

static TARGET vec fold_row(bool maximum, struct cpu_tile row, int64_t cols)
{
    int64_t rest = cols % LANES;
    vec lanes = fold_strided(maximum, row.data, cols / LANES, row.splat ? 0 : LANES);
    if (rest) {
        vec last = v_load(cpu_tile_at(row, 0, cols - rest).data);
        lanes = v_combine(maximum, lanes, v_first(last, rest, maximum ? -INFINITY : 0));
    }
    return v_fold(maximum, lanes);
}

static TARGET void fold_cols(enum cpu_function function, struct cpu_tile to, struct cpu_tile from,
                             int64_t rows, int64_t cols)
{
    for (int64_t row = 0; row < rows; row++) {
        struct cpu_tile line = cpu_tile_at(from, row, 0);
        vec result;
        if (function == CPU_ADD || function == CPU_MAXIMUM)
            result = fold_row(function == CPU_MAXIMUM, line, cols);
        else
            result = v_splat(cpu_scalar_fold(function, line.data, cols, !line.splat));
        for (int col = 0; col < CPU_LANES; col += LANES)
            v_store(to.data + row * to.stride + col, result);
    }
}

static TARGET void softmax(struct cpu_tile tile, struct cpu_tile shares, int64_t rows, int64_t cols)
{
    /* Holding scores to finite numbers makes a row of -inf uniform. */
    const vec lowest = v_splat(-FLT_MAX);
    for (int64_t index = 0; index < rows; index++) {
        struct cpu_tile row = cpu_tile_at(tile, index, 0);
        vec top = v_max(lowest, fold_row(true, row, cols));
        for (int64_t col = 0; col < cols; col += LANES)
            v_store(row.data + col, v_exp(v_max(lowest, v_load(row.data + col)) - top));
        vec share = 1.0F / fold_row(false, row, cols);
        for (int col = 0; col < CPU_LANES; col += LANES)
            v_store(shares.data + index * shares.stride + col, share);
    }
}
