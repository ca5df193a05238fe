#include "runtime/cpu/recurrent.h"

#include "runtime/cpu/gemm.h"
#include "runtime/cpu/lower.h"

#include <stdalign.h>

enum { CHUNK = 256, MAX_GATES = 4 };

/* The node is [T + 3 + gates, N, H]: the outputs, h and c, and then room to work in. */
enum {
    FROM_X,  /* [T, N, gates * H], with the bias. */
    WEIGHTS, /* [H, gates * H] */
    H_BIAS,  /* [gates * H] */
    FIRST_H, /* [N, H] */
    FIRST_C, /* Likewise. */
    INPUT_COUNT,
};

struct cpu_view cpu_lower_recurrent(struct cpu_builder *b, const struct ir_op *op)
{
    bool lstm = op->opcode == IR_LSTM;
    if (op->operand_count > 5 + lstm || op->attrs->recurrent.clip > 0)
        return cpu_lower_whole(b, op);
    const int64_t *x = ir_operand(op, 0)->type->dims;
    int64_t rows = ir_operand(op, 2)->type->dims[0], hidden = op->type->dims[2];

    struct cpu_view factors[] = {
        cpu_reshape(b, cpu_operand(b, op, 0), CPU_SHAPE(x[0] * x[1], x[2])),
        cpu_view_transposed(cpu_operand(b, op, 1))};
    struct cpu_view zero = cpu_number(b, 0);
    struct cpu_view inputs[INPUT_COUNT] = {
        cpu_view_of(cpu_node_create(b, CPU_NODE_PRODUCT, CPU_SHAPE(x[0], x[1], rows), factors, 2)),
        cpu_view_transposed(cpu_dense(b, cpu_operand(b, op, 2))), zero,
        op->operand_count > 4 ? cpu_operand(b, op, 4) : zero,
        op->operand_count > 5 ? cpu_operand(b, op, 5) : zero};
    if (op->operand_count > 3) {
        struct cpu_view bias = cpu_operand(b, op, 3);
        inputs[FROM_X] =
            cpu_binary(b, CPU_ADD, inputs[FROM_X], cpu_view_slice(bias, CPU_COLS, 0, rows));
        if (op->opcode == IR_GRU)
            inputs[H_BIAS] = cpu_view_slice(bias, CPU_COLS, rows, rows);
    }
    struct cpu_node *node =
        cpu_node_create(b, CPU_NODE_RECURRENT, CPU_SHAPE(x[0] + 3 + rows / hidden, x[1], hidden),
                        inputs, INPUT_COUNT);
    node->op = cpu_keep_op(b, op);
    return cpu_view_slice(cpu_view_of(node), CPU_ROWS - 1, 0, op->type->dims[0]);
}

struct layer {
    struct cpu_machine *machine;
    const struct cpu_kernels *kernels;
    const struct ir_op *op;
    int64_t batch, hidden, gates;
    struct cpu_matrix from_x, weights, h_bias, output; /* The first and last are this step's. */
    struct cpu_matrix h, c, reset_h, from_h;
};

/* from_h = state * weights, for some of the gates. */
struct projection {
    const struct layer *layer;
    struct cpu_matrix state;
    int64_t first_col;
};

static void give_factors(const void *user, int64_t batch, struct cpu_matrix *out_a,
                         struct cpu_matrix *out_b)
{
    (void)batch;
    const struct projection *p = user;
    *out_a = p->state;
    *out_b = cpu_matrix_at(p->layer->weights, 0, p->first_col);
}

static void prefetch_nothing(const void *user, const struct cpu_piece *piece,
                             struct cpu_prefetch *prefetch)
{
    (void)user, (void)piece, (void)prefetch;
}

static void keep_piece(const void *user, const struct cpu_piece *piece, struct cpu_tile result,
                       int thread)
{
    (void)thread;
    const struct projection *p = user;
    p->layer->kernels->store(cpu_matrix_at(p->layer->from_h, piece->row, p->first_col + piece->col),
                             result, piece->rows, piece->cols);
}

static void project(const struct layer *l, struct cpu_matrix state, int64_t first_gate,
                    int64_t gates)
{
    struct projection p = {l, state, first_gate * l->hidden};
    struct cpu_product product = {.batches = 1,
                                  .sizes = {l->batch, gates * l->hidden, l->hidden},
                                  .operands = give_factors,
                                  .prefetch = prefetch_nothing,
                                  .finish = keep_piece,
                                  .user = &p};
    cpu_product_run(l->machine, &product);
}

bool cpu_recurrent_reserve(struct cpu_machine *machine, const struct cpu_node *node)
{
    int64_t batch = node->dims.at[CPU_ROWS], hidden = node->dims.at[CPU_COLS];
    return cpu_product_reserve(machine, 1, (struct cpu_sizes){batch, hidden, hidden}) &&
           cpu_product_reserve(
               machine, 1,
               (struct cpu_sizes){batch, node->inputs[WEIGHTS].dims.at[CPU_COLS], hidden});
}

/* Some of the units of one sequence. */
struct chunk {
    const struct layer *layer;
    int64_t row, col, count;
    struct cpu_tile gates[MAX_GATES], spare, state;
};

static void load(const struct chunk *c, struct cpu_tile to, struct cpu_matrix from, int gate)
{
    c->layer->kernels->load(to, cpu_matrix_at(from, c->row, gate * c->layer->hidden + c->col), 1,
                            c->count);
}

static void store(const struct chunk *c, struct cpu_matrix to, struct cpu_tile from)
{
    c->layer->kernels->store(cpu_matrix_at(to, c->row, c->col), from, 1, c->count);
}

static void apply(const struct chunk *c, enum cpu_function function, struct cpu_tile x,
                  struct cpu_tile y)
{
    cpu_map_pair(c->layer->kernels, function, x, y, 1, c->count);
}

static void add(const struct chunk *c, struct cpu_tile to, struct cpu_matrix from, int gate)
{
    load(c, c->spare, from, gate);
    apply(c, CPU_ADD, to, c->spare);
}

static void activate(const struct chunk *c, struct cpu_tile x, int activation)
{
    static const enum cpu_function functions[] = {[IR_ACTIVATION_SIGMOID] = CPU_SIGMOID,
                                                  [IR_ACTIVATION_TANH] = CPU_TANH,
                                                  [IR_ACTIVATION_RELU] = CPU_MAXIMUM};
    alignas(CPU_LINE_BYTES) float zeros[CPU_LANES] = {0};
    apply(c, functions[activation], x, (struct cpu_tile){zeros, 0, true});
}

/* Works a gate out. `reset`, if there is one, scales what comes from the state. */
static struct cpu_tile open_gate(const struct chunk *c, int gate, int activation,
                                 const struct cpu_tile *reset)
{
    struct cpu_tile sum = c->gates[gate];
    load(c, sum, c->layer->from_h, gate);
    if (c->layer->op->opcode == IR_GRU)
        add(c, sum, c->layer->h_bias, gate);
    if (reset)
        apply(c, CPU_MUL, sum, *reset);
    add(c, sum, c->layer->from_x, gate);
    activate(c, sum, activation);
    return sum;
}

static void step_lstm(const struct chunk *c)
{
    const union ir_attrs *attrs = c->layer->op->attrs;
    int sigma = attrs->recurrent.gate_activation, swap = attrs->recurrent.swap_gates;
    struct cpu_tile fresh = open_gate(c, 2 + swap, attrs->recurrent.activation, NULL);
    apply(c, CPU_MUL, fresh, open_gate(c, 0, sigma, NULL));
    load(c, c->state, c->layer->c, 0);
    apply(c, CPU_MUL, c->state, open_gate(c, 1, sigma, NULL));
    apply(c, CPU_ADD, c->state, fresh);
    store(c, c->layer->c, c->state);
    activate(c, c->state, attrs->recurrent.output_activation);
    apply(c, CPU_MUL, c->state, open_gate(c, 3 - swap, sigma, NULL));
    store(c, c->layer->output, c->state);
}

static void reset_state(const struct chunk *c)
{
    load(c, c->state, c->layer->h, 0);
    apply(c, CPU_MUL, c->state,
          open_gate(c, 0, c->layer->op->attrs->recurrent.gate_activation, NULL));
    store(c, c->layer->reset_h, c->state);
}

static void step_gru(const struct chunk *c)
{
    const union ir_attrs *attrs = c->layer->op->attrs;
    int sigma = attrs->recurrent.gate_activation, swap = attrs->recurrent.swap_gates;
    struct cpu_tile reset = open_gate(c, 0, sigma, NULL);
    struct cpu_tile fresh = open_gate(c, 2 - swap, attrs->recurrent.activation,
                                      attrs->recurrent.reset_before ? NULL : &reset);
    load(c, c->state, c->layer->h, 0);
    apply(c, CPU_SUB, c->state, fresh);
    apply(c, CPU_MUL, c->state, open_gate(c, 1 + swap, sigma, NULL));
    apply(c, CPU_ADD, c->state, fresh);
    store(c, c->layer->output, c->state);
}

static void step_rnn(const struct chunk *c)
{
    store(c, c->layer->output, open_gate(c, 0, c->layer->op->attrs->recurrent.activation, NULL));
}

static void copy_state(const struct chunk *c)
{
    load(c, c->state, c->layer->h, 0);
    store(c, c->layer->output, c->state);
}

static void for_each_chunk(const struct layer *l, void (*work)(const struct chunk *))
{
    alignas(CPU_LINE_BYTES) float memory[MAX_GATES + 2][CHUNK] = {{0}};
    struct chunk c = {l, .spare = cpu_tile_of(memory[MAX_GATES], 0),
                      .state = cpu_tile_of(memory[MAX_GATES + 1], 0)};
    for (int i = 0; i < MAX_GATES; i++)
        c.gates[i] = cpu_tile_of(memory[i], 0);
    for (c.row = 0; c.row < l->batch; c.row++) {
        for (c.col = 0; c.col < l->hidden; c.col += CHUNK) {
            c.count = ir_min(CHUNK, l->hidden - c.col);
            work(&c);
        }
    }
}

static void copy(struct layer l, struct cpu_matrix to, struct cpu_matrix from)
{
    l.output = to;
    l.h = from;
    for_each_chunk(&l, copy_state);
}

void cpu_recurrent_run(struct cpu_node *node, const struct cpu_frame *frame)
{
    const struct cpu_view *inputs = node->inputs, all = cpu_view_of(node);
    int64_t steps = inputs[FROM_X].dims.at[CPU_ROWS - 1], hidden = node->dims.at[CPU_COLS];
    struct layer l = {frame->machine,
                      frame->machine->kernels,
                      node->op->op,
                      node->dims.at[CPU_ROWS],
                      hidden,
                      inputs[WEIGHTS].dims.at[CPU_COLS] / hidden,
                      .weights = cpu_view_matrix(&inputs[WEIGHTS], frame, 0),
                      .h_bias = cpu_view_matrix(&inputs[H_BIAS], frame, 0),
                      .h = cpu_view_matrix(&all, frame, steps),
                      .c = cpu_view_matrix(&all, frame, steps + 1),
                      .reset_h = cpu_view_matrix(&all, frame, steps + 2)};
    l.from_h = (struct cpu_matrix){cpu_view_matrix(&all, frame, steps + 3).data, IR_F32,
                                   l.gates * hidden, 1};
    copy(l, l.h, cpu_view_matrix(&inputs[FIRST_H], frame, 0));
    copy(l, l.c, cpu_view_matrix(&inputs[FIRST_C], frame, 0));

    enum ir_opcode opcode = l.op->opcode;
    for (int64_t i = 0; i < steps; i++) {
        int64_t t = l.op->attrs->recurrent.reverse ? steps - 1 - i : i;
        l.from_x = cpu_view_matrix(&inputs[FROM_X], frame, t);
        l.output = cpu_view_matrix(&all, frame, t);
        project(&l, l.h, 0, l.gates);
        if (opcode == IR_GRU && l.op->attrs->recurrent.reset_before) {
            for_each_chunk(&l, reset_state);
            project(&l, l.reset_h, 2 - l.op->attrs->recurrent.swap_gates, 1);
        }
        for_each_chunk(&l, opcode == IR_LSTM ? step_lstm : opcode == IR_GRU ? step_gru : step_rnn);
        copy(l, l.h, l.output);
    }
}
