// The one matrix product. Tiles of TILE_ROWS x PANEL results stay in registers.

#define TILE_ROWS 6
#define TILE_VECTORS (LANES == 16 ? 4 : 2)  // AVX-512 has 32 registers, the others 16
#define PANEL (TILE_VECTORS * LANES)

typedef struct { float *data; int64_t stride; } Matrix;
// The left factor is read one float at a time, so any strides do, a transpose included.
typedef struct { const float *data; int64_t row, column; } Left;
// The right factor is read in panels of PANEL columns.
typedef struct { float *data; int64_t row, panel; } Right;

INLINE float *row(Matrix m, int64_t i) { return m.data + i * m.stride; }
INLINE Matrix from(Matrix m, int64_t i, int j) { return (Matrix){row(m, i) + j, m.stride}; }
INLINE Left plain(Matrix m) { return (Left){m.data, m.stride, 1}; }
INLINE Left transposed(Matrix m) { return (Left){m.data, 1, m.stride}; }
INLINE Right unpacked(Matrix m) { return (Right){m.data, m.stride, PANEL}; }

// What the product is added to: nothing, what the result held, or one row for all (a bias).
static const Matrix NOTHING = {0, 0};

// The address may lie past the matrix, which a prefetch allows and pointer arithmetic does not.
INLINE void fetch_ahead(const float *here, int64_t floats, const int vectors) {
    for (int j = 0; j < vectors * LANES; j += 16)
        __builtin_prefetch((const void *)((uintptr_t)here + sizeof(float) * (floats + j)));
}

INLINE void tile(const int rows, const int vectors, const int cached, int depth, Left a, Right b, Matrix c, Matrix start) {
    Vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED EACH(i, rows) UNROLLED EACH(v, vectors)
        sums[i][v] = start.data ? AT(row(start, i) + v * LANES) : (Vector){0};
    if (!cached) UNROLLED EACH(i, rows) fetch_ahead(row(c, i), TILE_ROWS * c.stride, vectors);
    NOT_UNROLLED EACH(k, depth) {  // unrolled, the sums spill to memory
        Vector right[TILE_VECTORS];
        if (!cached) fetch_ahead(b.data + k * b.row, 12 * b.row, vectors);
        UNROLLED EACH(v, vectors) right[v] = AT(b.data + k * b.row + v * LANES);
        UNROLLED EACH(i, rows) {
            Vector left = splat(a.data[i * a.row + k * a.column]);
            UNROLLED EACH(v, vectors) sums[i][v] += left * right[v];
        }
    }
    UNROLLED EACH(i, rows) UNROLLED EACH(v, vectors) AT(row(c, i) + v * LANES) = sums[i][v];
}

INLINE void strip(const int rows, const int cached, int columns, int depth, Left a, Right b, Matrix c, Matrix start) {
    for (int j = 0; j < columns;) {
        Right part = {b.data + j / PANEL * b.panel + j % PANEL, b.row, 0};
        Matrix first = start.data ? from(start, 0, j) : NOTHING;
        if (j + PANEL <= columns) {
            tile(rows, TILE_VECTORS, cached, depth, a, part, from(c, 0, j), first);
            j += PANEL;
        } else {
            tile(rows, 1, cached, depth, a, part, from(c, 0, j), first);
            j += LANES;
        }
    }
}

INLINE void strips(const int cached, int rows, int columns, int depth, Left a, Right b, Matrix c, Matrix start) {
    for (int i = 0, taken; i < rows; i += taken) {
        // Two strips of four keep the multipliers busier than one of six and one of two.
        int left = rows - i;
        taken = left <= TILE_ROWS ? left : left < TILE_ROWS + 4 ? (left + 1) / 2 : TILE_ROWS;
        Left part = {a.data + i * a.row, a.row, a.column};
        Matrix first = start.data ? from(start, i, 0) : NOTHING;
#define STRIP(n) case n: strip(n, cached, columns, depth, part, b, from(c, i, 0), first); break
        switch (taken) { STRIP(1); STRIP(2); STRIP(3); STRIP(4); STRIP(5); STRIP(6); }
    }
}

// c[rows, columns] = start + a[rows, depth] b[depth, columns]; columns is whole vectors.
static void product(int rows, int columns, int depth, Left a, Right b, Matrix c, Matrix start) {
    strips(0, rows, columns, depth, a, b, c, start);
}

// into[columns, rows] = x[rows, columns] transposed; columns is a multiple of four.
INLINE void flip(Matrix x, int rows, int columns, Matrix into) {
    int i = 0;
    for (; i + 4 <= rows; i += 4)
        for (int j = 0; j < columns; j += 4) {
            Four m[4];
            UNROLLED EACH(k, 4) memcpy(&m[k], row(x, i + k) + j, sizeof(Four));
            flip_fours(m);
            UNROLLED EACH(k, 4) memcpy(row(into, j + k) + i, &m[k], sizeof(Four));
        }
    for (; i < rows; i++) EACH(j, columns) row(into, j)[i] = row(x, i)[j];
}

// Lay out source[depth, columns], plain or transposed, so that the product streams through it.
static void pack(Right into, Left source, int depth, int columns) {
    for (int j = 0; j < columns; j += PANEL) {
        int width = least(PANEL, columns - j);
        float *panel = into.data + j / PANEL * into.panel;
        const float *first = source.data + j * source.column;
        if (source.column == 1)
            EACH(k, depth) EACH_VECTOR(n, width) AT(panel + k * PANEL + n) = AT(first + k * source.row + n);
        else
            flip((Matrix){(float *)first, source.column}, width, depth, (Matrix){panel, PANEL});
    }
}
