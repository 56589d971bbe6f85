// The LSTM of network.py. Its rows are the nodes of the group's prefix tree, by depth:
// without dropout, strings that begin alike share their work.
#include "../../kernels/model.h"

#define LSTM_GROUP 1024

typedef struct {
    Linear input, recurrent;
    Parameter second_bias;  // torch keeps two biases that only ever act as their sum
    Matrix x, gates, cell, squashed, hidden, previous;
} LstmLayer;

typedef struct {
    int capacity;
    Parameter embedding;
    LstmLayer layers[MOST_LAYERS];
    Head head;
    Matrix table, d_table;  // the first layer's input product, for each symbol
    Matrix d_embedding, d_hidden, d_cell, d_previous;
    float *zeros;
    int *level, *parent, *symbol, *child, *sibling, *rows_of, *targets;
    int *alive, *node;  // the strings that reach a depth, and where they are
    uint32_t *keys;
} Lstm;

static void lstm_lay_out(Lstm *m, Memory *memory, const Shape *s) {
    int width = s->width, n = m->capacity = s->longest > LSTM_GROUP ? s->longest : LSTM_GROUP;
    m->embedding = take_parameter(memory, s->vocabulary, s->embedding_size);
    EACH(l, s->layers) {
        LstmLayer *layer = &m->layers[l];
        int inputs = l ? width : s->embedding_size;
        Parameter input = take_parameter(memory, 4 * width, inputs);
        Parameter recurrent = take_parameter(memory, 4 * width, width);
        Parameter first_bias = take_parameter(memory, 1, 4 * width);
        layer->second_bias = take_parameter(memory, 1, 4 * width);
        Parameter bias = {{take(memory, 4 * width), 0}, first_bias.gradient};
        if (memory->arena)
            EACH(j, 4 * width) bias.value.data[j] = first_bias.value.data[j] + layer->second_bias.value.data[j];
        layer->input = linear_of(memory, input, bias, inputs, 4 * width);
        layer->recurrent = linear_of(memory, recurrent, (Parameter){NOTHING, NOTHING}, width, 4 * width);
        layer->gates = take_matrix(memory, n, 4 * width);
        layer->cell = take_matrix(memory, n, width);
        layer->squashed = take_matrix(memory, n, width);
        layer->hidden = take_matrix(memory, n, width);
        layer->previous = take_matrix(memory, n, width);
        if (l) layer->x = s->threshold ? take_matrix(memory, n, width) : layer[-1].hidden;
    }
    m->head = take_head(memory, s, n);
    m->table = take_matrix(memory, s->vocabulary, 4 * width);
    m->d_table = take_matrix(memory, s->vocabulary, 4 * width);
    m->d_embedding = take_matrix(memory, s->vocabulary, s->embedding_size);
    m->d_hidden = take_matrix(memory, n, width);
    m->d_cell = take_matrix(memory, n, width);
    m->d_previous = take_matrix(memory, n, width);
    m->zeros = take(memory, width);
    int **lists[] = {&m->level, &m->parent, &m->symbol, &m->child, &m->sibling, &m->rows_of,
                     &m->targets, &m->alive, &m->node};
    EACH(i, 9) *lists[i] = take(memory, n + 1);
    m->keys = take(memory, n);
}

typedef struct { int depth, nodes, tokens; } Tree;

static Tree grow_tree(Lstm *m, const Shape *s, const Batch *batch, int first, int end) {
    Tree tree = {0, 0, 0};
    int alive = 0, root = -1;
    for (int i = first; i < end; i++)
        if (length_of(batch, i)) m->alive[alive] = i, m->node[alive++] = -1;
    for (; alive; tree.depth++) {
        int going = 0;
        m->level[tree.depth] = tree.nodes;
        EACH(a, alive) {
            int i = m->alive[a], parent = m->node[a];
            int64_t token = start_of(batch, i) + tree.depth;
            int *eldest = parent < 0 ? &root : &m->child[parent];
            int node = s->threshold ? -1 : *eldest;
            while (node >= 0 && m->symbol[node] != batch->inputs[token]) node = m->sibling[node];
            if (node < 0) {
                node = tree.nodes++;
                m->parent[node] = parent, m->symbol[node] = batch->inputs[token];
                m->child[node] = -1, m->sibling[node] = *eldest, *eldest = node;
                m->keys[node] = derive(derive(batch->key, i), tree.depth);
            }
            m->rows_of[tree.tokens] = node, m->targets[tree.tokens++] = batch->targets[token];
            if (tree.depth + 1 < length_of(batch, i)) m->alive[going] = i, m->node[going++] = node;
        }
        alive = going;
    }
    m->level[tree.depth] = tree.nodes;
    return tree;
}

static void lstm_layer(const Lstm *m, const LstmLayer *layer, int width, Tree tree) {
    EACH(depth, tree.depth) {
        int first = m->level[depth], end = m->level[depth + 1];
        for (int i = first; i < end; i++) {
            const float *previous = depth ? row(layer->hidden, m->parent[i]) : m->zeros;
            EACH_VECTOR(j, width) AT(row(layer->previous, i) + j) = AT(previous + j);
        }
        Matrix gates = from(layer->gates, first, 0);
        if (depth)
            product(end - first, 4 * width, width, plain(from(layer->previous, first, 0)),
                    layer->recurrent.forward, gates, gates);
        for (int i = first; i < end; i++) {
            float *in = row(layer->gates, i), *forget = in + width, *fresh = forget + width, *out = fresh + width;
            const float *before = depth ? row(layer->cell, m->parent[i]) : m->zeros;
            float *cell = row(layer->cell, i), *squashed = row(layer->squashed, i), *hidden = row(layer->hidden, i);
            EACH_VECTOR(j, 2 * width) AT(in + j) = sigmoid(AT(in + j));
            EACH_VECTOR(j, width) AT(fresh + j) = hyperbolic_tangent(AT(fresh + j));
            EACH_VECTOR(j, width) AT(out + j) = sigmoid(AT(out + j));
            EACH_VECTOR(j, width) AT(cell + j) = AT(forget + j) * AT(before + j) + AT(in + j) * AT(fresh + j);
            EACH_VECTOR(j, width) AT(squashed + j) = hyperbolic_tangent(AT(cell + j));
            EACH_VECTOR(j, width) AT(hidden + j) = AT(out + j) * AT(squashed + j);
        }
    }
}

// From d_hidden; leaves the gates' gradient in place of the gates.
static void lstm_layer_backward(const Lstm *m, const LstmLayer *layer, int width, Tree tree) {
    clear(m->d_cell, tree.nodes);
    for (int depth = tree.depth - 1; depth >= 0; depth--) {
        int first = m->level[depth], end = m->level[depth + 1];
        for (int i = first; i < end; i++) {
            float *gates = row(layer->gates, i), *d_before = depth ? row(m->d_cell, m->parent[i]) : 0;
            const float *before = depth ? row(layer->cell, m->parent[i]) : m->zeros;
            const float *d_hidden = row(m->d_hidden, i), *d_cell = row(m->d_cell, i);
            const float *squashed = row(layer->squashed, i);
            EACH_VECTOR(j, width) {
                Vector in = AT(gates + j), forget = AT(gates + width + j);
                Vector fresh = AT(gates + 2 * width + j), out = AT(gates + 3 * width + j);
                Vector t = AT(squashed + j), dh = AT(d_hidden + j);
                Vector dc = AT(d_cell + j) + dh * out * (1.f - t * t);
                AT(gates + j) = dc * fresh * in * (1.f - in);
                AT(gates + width + j) = dc * AT(before + j) * forget * (1.f - forget);
                AT(gates + 2 * width + j) = dc * in * (1.f - fresh * fresh);
                AT(gates + 3 * width + j) = dh * t * out * (1.f - out);
                if (d_before) AT(d_before + j) += dc * forget;
            }
        }
        if (!depth) break;
        product(end - first, width, 4 * width, plain(from(layer->gates, first, 0)),
                layer->recurrent.backward, m->d_previous, NOTHING);
        for (int i = first; i < end; i++)
            add_scaled(row(m->d_hidden, m->parent[i]), row(m->d_previous, i - first), 1, width);
    }
    linear_weight_gradient(&layer->recurrent, tree.nodes, layer->previous, layer->gates);
}

static double lstm_group(Lstm *m, const Shape *s, Tree tree, float scale, float *logits) {
    int width = s->width, rows = tree.nodes;
    EACH(i, rows) memcpy(row(m->layers[0].gates, i), row(m->table, m->symbol[i]), sizeof(float) * 4 * width);
    EACH(l, s->layers) {
        LstmLayer *layer = &m->layers[l];
        if (l && s->threshold) dropout(s, m->keys, l - 1, rows, layer[-1].hidden, layer->x, NOTHING);
        if (l) linear(&layer->input, rows, layer->x, layer->gates);
        lstm_layer(m, layer, width, tree);
    }
    Matrix top = m->layers[s->layers - 1].hidden;
    if (logits) return head_logits(&m->head, s, rows, tree.tokens, m->rows_of, m->targets, top, logits), 0;
    double loss = head_loss(&m->head, s, rows, tree.tokens, m->rows_of, m->targets, scale, top, m->d_hidden);
    for (int l = s->layers - 1; l >= 0; l--) {
        LstmLayer *layer = &m->layers[l];
        lstm_layer_backward(m, layer, width, tree);
        if (l) linear_backward(&layer->input, rows, layer->x, layer->gates, m->d_hidden);
        if (l && s->threshold) dropout(s, m->keys, l - 1, rows, m->d_hidden, m->d_hidden, NOTHING);
    }
    EACH(i, rows) add_scaled(row(m->d_table, m->symbol[i]), row(m->layers[0].gates, i), 1, 4 * width);
    return loss;
}

double fslm_network_lstm(Memory *memory, const Shape *s, const Batch *batch, float scale) {
    Lstm m;
    lstm_lay_out(&m, memory, s);
    if (!batch) return 0;
    const Linear *lookup = &m.layers[0].input;
    linear(lookup, s->vocabulary, m.embedding.value, m.table);
    clear(m.d_table, s->vocabulary);
    memset(m.zeros, 0, sizeof(float) * s->width);
    double loss = 0;
    for (int first = 0, end; first < batch->count; first = end) {
        end = group_end(batch, first, m.capacity);
        loss += lstm_group(&m, s, grow_tree(&m, s, batch, first, end), scale, batch->logits);
    }
    if (batch->logits) return 0;
    linear_backward(lookup, s->vocabulary, m.embedding.value, m.d_table, m.d_embedding);
    EACH(v, s->vocabulary) add_scaled(row(m.embedding.gradient, v), row(m.d_embedding, v), 1, s->embedding_size);
    EACH(l, s->layers)
        memcpy(m.layers[l].second_bias.gradient.data, m.layers[l].input.bias.gradient.data, sizeof(float) * 4 * s->width);
    unfold_head_gradient(&m.head, s);
    return loss;
}
