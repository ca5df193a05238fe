/* Kernels that move elements between matrices and tiles. */

INLINE void load_rows(bool half, struct cpu_tile to, struct cpu_matrix from, int64_t rows,
                      int64_t cols)
{
    for (int64_t row = 0; row < rows; row++) {
        float *line = to.data + row * to.stride;
        int64_t first = row * from.row_stride;
        int64_t col = 0;
        TWICE_UNROLLED
        for (; col + LANES <= cols; col += LANES)
            v_store(line + col, v_read(half, from.data, first + col));
        if (col < cols)
            v_store(line + col, v_read_some(half, from.data, first + col, cols - col));
    }
}

/* A square of at most LANES by LANES, from a matrix whose columns are dense. */
INLINE void load_square(bool half, struct cpu_tile to, struct cpu_matrix from, int64_t rows,
                        int64_t cols)
{
    vec square[LANES];
    UNROLLED
    for (int col = 0; col < LANES; col++) {
        if (col >= cols)
            square[col] = v_splat(0);
        else if (rows < LANES)
            square[col] = v_read_some(half, from.data, col * from.col_stride, rows);
        else
            square[col] = v_read(half, from.data, col * from.col_stride);
    }
    v_transpose(square);
    UNROLLED
    for (int row = 0; row < LANES; row++)
        if (row < rows)
            v_store(to.data + row * to.stride, square[row]);
}

static TARGET void load_columns(struct cpu_tile to, struct cpu_matrix from, int64_t rows,
                                int64_t cols)
{
    bool half = from.dtype == IR_F16;
    for (int64_t col = 0; col < cols; col += LANES) {
        for (int64_t row = 0; row < rows; row += LANES) {
            struct cpu_tile square = cpu_tile_at(to, row, col);
            struct cpu_matrix part = cpu_matrix_at(from, row, col);
            if (row + LANES > rows || col + LANES > cols)
                load_square(half, square, part, rows - row, cols - col);
            else if (half)
                load_square(true, square, part, LANES, LANES);
            else
                load_square(false, square, part, LANES, LANES);
        }
    }
}

static TARGET void load_splat(struct cpu_tile to, struct cpu_matrix from, int64_t rows,
                              int64_t cols)
{
    for (int64_t first = 0; first < rows; first += CPU_LANES) {
        int64_t count = ir_min(CPU_LANES, rows - first);
        float column[CPU_LANES];
        struct cpu_matrix part = cpu_matrix_transposed(cpu_matrix_at(from, first, 0));
        if (part.dtype == IR_F16 && part.col_stride == 1 && count > 2)
            load_rows(true, cpu_tile_of(column, 0), part, 1, count);
        else
            cpu_scalar_load(cpu_tile_of(column, 0), part, 1, count);
        for (int64_t row = 0; row < count; row++)
            for (int64_t col = 0; col < cols; col += LANES)
                v_store(to.data + (first + row) * to.stride + col, v_splat(column[row]));
    }
}

static TARGET void load(struct cpu_tile to, struct cpu_matrix from, int64_t rows, int64_t cols)
{
    bool vectors = from.dtype != IR_BOOL;
    if (from.col_stride == 0)
        load_splat(to, from, rows, cols);
    else if (from.col_stride == 1 && from.dtype == IR_F16)
        load_rows(true, to, from, rows, cols);
    else if (from.col_stride == 1 && vectors)
        load_rows(false, to, from, rows, cols);
    else if (from.row_stride == 1 && vectors && rows > 2)
        load_columns(to, from, rows, cols);
    else
        cpu_scalar_load(to, from, rows, cols);
}

INLINE void store_rows(bool half, struct cpu_matrix to, struct cpu_tile from, int64_t rows,
                       int64_t cols)
{
    int64_t step = from.splat ? 0 : 1;
    for (int64_t row = 0; row < rows; row++) {
        const float *line = from.data + row * from.stride;
        int64_t first = row * to.row_stride;
        int64_t col = 0;
        TWICE_UNROLLED
        for (; col + LANES <= cols; col += LANES)
            v_write(half, to.data, first + col, v_load(line + col * step));
        if (col < cols)
            v_write_some(half, to.data, first + col, cols - col, v_load(line + col * step));
    }
}

static TARGET void store_dense(struct cpu_matrix to, struct cpu_tile from, int64_t rows,
                               int64_t cols)
{
    if (to.dtype == IR_F16)
        store_rows(true, to, from, rows, cols);
    else
        store_rows(false, to, from, rows, cols);
}

/* Makes pixels of a colour image's three planes. */
static TARGET void store_triples(float *to, struct cpu_tile from, int64_t cols)
{
    const float *red = from.data, *green = red + from.stride, *blue = green + from.stride;
    for (int64_t col = 0; col < cols; col++, to += 3) {
        to[0] = red[col];
        to[1] = green[col];
        to[2] = blue[col];
    }
}

static TARGET void store_columns(struct cpu_matrix to, struct cpu_tile from, int64_t rows,
                                 int64_t cols)
{
    float square[LANES * LANES];
    struct cpu_tile turned = cpu_tile_of(square, LANES);
    for (int64_t col = 0; col < cols; col += LANES) {
        for (int64_t row = 0; row < rows; row += LANES) {
            int64_t height = ir_min(LANES, cols - col);
            int64_t width = ir_min(LANES, rows - row);
            struct cpu_matrix part = cpu_matrix_of(cpu_tile_at(from, row, col));
            load(turned, cpu_matrix_transposed(part), height, width);
            store_dense(cpu_matrix_transposed(cpu_matrix_at(to, row, col)), turned, height, width);
        }
    }
}

static TARGET void store(struct cpu_matrix to, struct cpu_tile from, int64_t rows, int64_t cols)
{
    bool vectors = to.dtype != IR_BOOL;
    if (to.col_stride == 1 && vectors)
        store_dense(to, from, rows, cols);
    else if (to.row_stride == 1 && to.col_stride == 3 && rows == 3 && to.dtype == IR_F32 &&
             !from.splat)
        store_triples(to.data, from, cols);
    else if (to.row_stride == 1 && vectors && rows > 2)
        store_columns(to, from, rows, cols);
    else
        cpu_scalar_store(to, from, rows, cols);
}
