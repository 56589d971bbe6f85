// Causal attention for one string, every head, with dropout on the attention weights.

// Queries are taken a strip at a time, so the products skip most of the masked half.
#define QUERIES 12

typedef struct {
    Matrix flipped;  // keys or values, transposed: [width, length]
    Matrix d_scores;
} AttentionScratch;

typedef struct {
    int length, site;
    const uint32_t *keys;
    Matrix mixed;    // [length, 3 * width]: queries, keys, values
    float *weights;  // per head: the softmax, then the same after dropout
} Attention;

INLINE int64_t attention_floats(int heads, int length) {
    return 2 * (int64_t)heads * length * whole_vectors(length);
}

INLINE Matrix attention_weights(Attention a, int head, int dropped) {
    int stride = whole_vectors(a.length);
    return (Matrix){a.weights + (2 * (int64_t)head + dropped) * a.length * stride, stride};
}

// Attention's factors are small and in cache, so a call and its prefetches would cost as much as
// the arithmetic. Flipped columns past a string's end hold anything: their results are masked.
INLINE void small_product(int rows, int columns, int depth, Left a, Matrix b, Matrix c) {
    strips(1, rows, columns, depth, a, unpacked(b), c, NOTHING);
}

static void attend(const Shape *s, Attention a, AttentionScratch scratch, Matrix out) {
    const int size = s->width / s->heads;
    const uint32_t threshold = s->threshold;
    const float scale = 1 / sqrtf(size), keep_scale = s->keep_scale;
    flip(from(a.mixed, 0, s->width), a.length, s->width, scratch.flipped);
    EACH(head, s->heads) {
        Matrix weights = attention_weights(a, head, 0), dropped = attention_weights(a, head, s->threshold > 0);
        for (int first = 0; first < a.length; first += QUERIES) {
            int end = least(first + QUERIES, a.length), padded = whole_vectors(end);
            small_product(end - first, padded, size, plain(from(a.mixed, first, head * size)),
                          from(scratch.flipped, head * size, 0), from(weights, first, 0));
            for (int i = first; i < end; i++) softmax(row(weights, i), i + 1, padded, scale);
            if (threshold) for (int i = first; i < end; i++) {
                uint32_t key = derive(a.keys[i], a.site + head);
                EACH_VECTOR(j, padded)
                    AT(row(dropped, i) + j) = AT(row(weights, i) + j) * dropout_mask(key, j, threshold, keep_scale);
            }
            small_product(end - first, size, end, plain(from(dropped, first, 0)),
                          from(a.mixed, 0, 2 * s->width + head * size), from(out, first, head * size));
        }
    }
}

static void attend_backward(const Shape *s, Attention a, AttentionScratch scratch, Matrix d_out, Matrix d_mixed) {
    const int size = s->width / s->heads;
    const float scale = 1 / sqrtf(size);
    Matrix d_scores = {scratch.d_scores.data, whole_vectors(a.length)};
    flip(from(a.mixed, 0, 2 * s->width), a.length, s->width, scratch.flipped);
    EACH(head, s->heads) {
        Matrix weights = attention_weights(a, head, 0), dropped = attention_weights(a, head, s->threshold > 0);
        int query = head * size, key = s->width + query, value = s->width + key;
        for (int first = 0; first < a.length; first += QUERIES) {
            int end = least(first + QUERIES, a.length), padded = whole_vectors(end);
            small_product(end - first, padded, size, plain(from(d_out, first, query)),
                          from(scratch.flipped, query, 0), from(d_scores, first, 0));
            for (int i = first; i < end; i++) {
                float *d = row(d_scores, i);
                Vector sum = {0};
                EACH_VECTOR(j, padded)
                    sum += AT(d + j) = choose(counting_from(j) <= i, AT(d + j) * AT(row(dropped, i) + j), (Vector){0});
                float total = lane_sum(sum);
                EACH_VECTOR(j, padded) AT(d + j) = (AT(d + j) - AT(row(weights, i) + j) * total) * scale;
            }
            small_product(end - first, size, end, plain(from(d_scores, first, 0)), from(a.mixed, 0, key),
                          from(d_mixed, first, query));
        }
        for (int first = 0; first < a.length; first += QUERIES) {
            int count = least(QUERIES, a.length - first), later = a.length - first;
            small_product(count, size, later, transposed(from(d_scores, first, first)),
                          from(a.mixed, first, query), from(d_mixed, first, key));
            small_product(count, size, later, transposed(from(dropped, first, first)),
                          from(d_out, first, query), from(d_mixed, first, value));
        }
    }
}
