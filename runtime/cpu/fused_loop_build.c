/* Compiles a group of nodes into a fused loop: lists the instructions, chooses the two axes of a
 * tile and its size, and shares out the scratch tiles. */
#include "runtime/cpu/fused_loop.h"

#include <string.h>

enum {
    TILE_FLOATS = 1024,          /* Several such tiles fit in any L1 cache. */
    EPILOGUE_TILE_FLOATS = 2048, /* Few of an epilogue's tiles are live at once. */
    LINE_PAIR_COLS =
        32, /* Processors fetch cache lines in pairs, so threads should not split one. */
    TURNED_TILE_COLS = 32 /* Where a view runs down the rows, tiles are square. */
};

struct draft {
    struct ir_arena *arena;
    struct cpu_shape dims;
    int axis;
    int count;
    struct cpu_instruction code[CPU_FUSED_LOOP_INSTRUCTIONS];
    const struct cpu_node
        *results[CPU_FUSED_LOOP_INSTRUCTIONS]; /* What each instruction computes. */
};

static void draft_init(struct draft *draft, struct ir_arena *arena, struct cpu_shape dims, int axis)
{
    draft->arena = arena;
    draft->dims = dims;
    draft->axis = axis;
    draft->count = 0;
}

static int16_t emit(struct draft *draft, struct cpu_instruction instruction,
                    const struct cpu_node *result)
{
    draft->code[draft->count] = instruction;
    draft->results[draft->count] = result;
    return (int16_t)draft->count++;
}

static struct cpu_view *keep_view(struct draft *draft, struct cpu_view view)
{
    view.dims = draft->dims;
    return ir_arena_copy(draft->arena, &view, sizeof view);
}

/* The instruction that gives an input, which is loaded if none does yet. */
static int16_t emit_input(struct draft *draft, const struct cpu_view *input)
{
    for (int i = 0; i < draft->count; i++) {
        const struct cpu_view *view = draft->code[i].view;
        if (draft->results[i] == input->node ||
            (view && view->node == input->node && view->offset == input->offset &&
             cpu_shape_equal(&view->strides, &input->strides)))
            return (int16_t)i;
    }
    return emit(draft, (struct cpu_instruction){CPU_LOAD, .view = keep_view(draft, *input)}, NULL);
}

static void emit_store(struct draft *draft, struct cpu_view to, int16_t value)
{
    struct cpu_instruction store = {CPU_STORE, .view = keep_view(draft, to),
                                    .operands = {value, value, value}};
    emit(draft, store, NULL);
}

static void emit_node(struct draft *draft, struct cpu_node *node)
{
    struct cpu_instruction instruction = {node->kind == CPU_NODE_FOLD ? CPU_FOLD : CPU_MAP,
                                          .function = node->function};
    for (int i = 0; i < 3; i++)
        instruction.operands[i] =
            i < node->input_count ? emit_input(draft, &node->inputs[i]) : instruction.operands[0];
    /* A copy that the group itself does not read is just a store. */
    bool only_stores = node->function == CPU_COPY && node->first_reader != node->group;
    int16_t value = only_stores ? instruction.operands[0] : emit(draft, instruction, node);
    if (node->last_reader != node->group)
        emit_store(draft, cpu_view_of(node), value);
}

static bool can_merge(const struct draft *draft, int outer, int inner)
{
    for (int i = 0; i < draft->count; i++) {
        const struct cpu_view *view = draft->code[i].view;
        if (view && view->strides.at[outer] != view->strides.at[inner] * draft->dims.at[inner])
            return false;
    }
    return outer != draft->axis && inner != draft->axis;
}

/* Makes one long axis of neighbours that every view walks as one. */
static void merge_axes(struct draft *draft)
{
    int64_t *dims = draft->dims.at;
    int inner = CPU_NONE;
    for (int axis = CPU_RANK - 1; axis >= 0; axis--) {
        if (dims[axis] == 1)
            continue;
        if (inner != CPU_NONE && can_merge(draft, axis, inner)) {
            dims[inner] *= dims[axis];
            dims[axis] = 1;
        } else {
            inner = axis;
        }
    }
}

static bool has_dense_view(const struct draft *draft, int axis, int across)
{
    for (int i = 0; i < draft->count; i++) {
        const struct cpu_view *view = draft->code[i].view;
        if (view && view->strides.at[axis] == 1 && view->strides.at[across] > 1)
            return true;
    }
    return false;
}

/* The last axis longer than 1, other than `taken`; failing that, any other. */
static int last_long_axis(const struct draft *draft, int taken)
{
    for (int axis = CPU_RANK - 1; axis >= 0; axis--)
        if (axis != taken && draft->dims.at[axis] > 1)
            return axis;
    return taken == 0 ? 1 : 0;
}

static void move_to_matrix(struct draft *draft, int rows, int cols)
{
    int order[CPU_RANK] = {[CPU_ROWS] = rows, [CPU_COLS] = cols};
    for (int axis = 0, next = 0; axis < CPU_RANK; axis++)
        if (axis != rows && axis != cols)
            order[next++] = axis;
    for (int i = 0; i < draft->count; i++) {
        struct cpu_view *view = draft->code[i].view;
        if (view) {
            view->dims = draft->dims;
            *view = cpu_view_permute(*view, order);
        }
    }
    draft->dims = cpu_view_permute((struct cpu_view){.dims = draft->dims}, order).dims;
    if (draft->axis != CPU_NONE)
        draft->axis = draft->axis == rows ? CPU_ROWS : CPU_COLS;
}

/* Columns run along memory, unless that leaves most lanes idle. Rows are the folded axis, or one
 * along which some other view is dense. */
static void choose_axes(struct draft *draft)
{
    merge_axes(draft);
    int cols = last_long_axis(draft, CPU_NONE);
    int rows = last_long_axis(draft, cols);
    for (int axis = 0; axis < cols; axis++)
        if (draft->dims.at[axis] > 1 && has_dense_view(draft, axis, cols))
            rows = axis;
    if (draft->axis != CPU_NONE && draft->axis != cols)
        rows = draft->axis;
    if (draft->dims.at[cols] < CPU_LANES / 2 && draft->dims.at[rows] > CPU_LANES)
        move_to_matrix(draft, cols, rows);
    else
        move_to_matrix(draft, rows, cols);
}

static void choose_tile(struct cpu_fused_loop *loop, const struct draft *draft)
{
    int64_t rows = loop->dims.at[CPU_ROWS], cols = loop->dims.at[CPU_COLS];
    if (loop->fold_axis == CPU_ROWS)
        cols = ir_min(cols, ir_round_up(ir_div_up(TILE_FLOATS, rows), LINE_PAIR_COLS));
    else if (loop->windows)
        cols =
            ir_min(cols, loop->windows->method == CPU_WINOGRAD ? CPU_CONV_COLS / 2 : CPU_CONV_COLS);
    else if (loop->fold_axis == CPU_NONE && has_dense_view(draft, CPU_ROWS, CPU_COLS))
        cols = ir_min(cols, ir_max(TURNED_TILE_COLS, TILE_FLOATS / rows / CPU_LANES * CPU_LANES));
    else if (loop->fold_axis == CPU_NONE)
        cols = ir_min(cols, loop->has_product ? CPU_STRIP_COLS : TILE_FLOATS);
    loop->tile_cols = ir_round_up(cols, CPU_LANES);
    int64_t floats = loop->has_product ? EPILOGUE_TILE_FLOATS : TILE_FLOATS;
    loop->tile_rows =
        loop->fold_axis == CPU_ROWS ? rows : ir_min(rows, ir_max(1, floats / loop->tile_cols));
}

static void choose_form(struct cpu_fused_loop *loop, struct cpu_instruction *instruction)
{
    if (instruction->action == CPU_LOAD) {
        instruction->one_row = instruction->view->strides.at[CPU_ROWS] == 0;
        instruction->splat = instruction->view->strides.at[CPU_COLS] == 0;
    } else if (instruction->action != CPU_TAKE_PRODUCT) {
        instruction->one_row = instruction->splat = true;
        for (int i = 0; i < 3; i++) {
            instruction->one_row &= loop->instructions[instruction->operands[i]].one_row;
            instruction->splat &= loop->instructions[instruction->operands[i]].splat;
        }
    }
    struct cpu_instruction *value = &loop->instructions[instruction->operands[0]];
    if (instruction->action == CPU_STORE && value + 1 == instruction)
        value->in_place = !value->one_row && !value->splat;
    if (instruction->action == CPU_FOLD) {
        instruction->one_row |= loop->fold_axis == CPU_ROWS;
        instruction->splat = loop->fold_axis == CPU_COLS;
    }
}

/* A slot is free after the last read of its value; a map of the same form may take it at once. */
static void assign_slots(struct cpu_fused_loop *loop)
{
    struct cpu_instruction *code = loop->instructions;
    int last_read[CPU_FUSED_LOOP_INSTRUCTIONS], holders[CPU_FUSED_LOOP_INSTRUCTIONS];
    for (int i = 0; i < loop->instruction_count; i++) {
        last_read[i] = i;
        for (int j = 0; j < 3 && code[i].action != CPU_LOAD; j++)
            last_read[code[i].operands[j]] = i;
    }
    for (int i = 0; i < loop->instruction_count; i++) {
        if (code[i].action == CPU_STORE || code[i].action == CPU_TAKE_PRODUCT)
            continue;
        int slot = 0;
        for (; slot < loop->slot_count; slot++) {
            const struct cpu_instruction *holder = &code[holders[slot]];
            bool in_place = code[i].action == CPU_MAP && holder->one_row == code[i].one_row &&
                            holder->splat == code[i].splat;
            if (last_read[holders[slot]] < i + in_place)
                break;
        }
        loop->slot_count += slot == loop->slot_count;
        holders[slot] = i;
        code[i].slot = (int16_t)slot;
    }
}

/* [batch..., rows, cols] of a product's result. */
static struct cpu_shape product_shape(const struct cpu_node *product)
{
    struct cpu_shape dims = product->inputs[0].dims;
    dims.at[CPU_COLS] = product->inputs[1].dims.at[CPU_COLS];
    return dims;
}

static void follow_product(struct draft *draft, const struct cpu_node *product,
                           struct cpu_view factors[2])
{
    draft->dims = product_shape(product);
    for (int i = 0; i < draft->count; i++)
        if (draft->code[i].view)
            cpu_view_reshape(draft->code[i].view, draft->dims);
    /* A result with few columns is worked out as its transpose, which can be streamed. */
    int64_t cols = draft->dims.at[CPU_COLS];
    bool turn = !product->windows && cols <= CPU_FEW_ROWS && cols < draft->dims.at[CPU_ROWS];
    for (int i = 0; i < 2; i++)
        factors[i] = turn ? cpu_view_transposed(product->inputs[!i]) : product->inputs[i];
    if (turn)
        move_to_matrix(draft, CPU_COLS, CPU_ROWS);
}

static struct cpu_fused_loop *finish(struct draft *draft, const struct cpu_node *product)
{
    size_t code_bytes = (size_t)draft->count * sizeof *draft->code;
    struct cpu_fused_loop *loop = ir_arena_alloc(draft->arena, sizeof *loop + code_bytes);
    if (!loop || draft->arena->failed)
        return NULL;
    if (product)
        follow_product(draft, product, loop->factors);
    else
        choose_axes(draft);
    loop->has_product = product != NULL;
    loop->windows = product ? product->windows : NULL;
    loop->dims = draft->dims;
    loop->fold_axis = draft->axis;
    loop->instruction_count = draft->count;
    memcpy(loop->instructions, draft->code, code_bytes);
    choose_tile(loop, draft);
    for (int i = 0; i < draft->count; i++)
        choose_form(loop, &loop->instructions[i]);
    assign_slots(loop);
    return loop;
}

bool cpu_fused_loop_can_follow(const struct cpu_group *group, const struct cpu_node *product)
{
    if (group->axis != CPU_NONE || !cpu_shape_equal(&group->domain, &product->dims))
        return false;
    for (const struct cpu_member *member = group->members; member; member = member->next) {
        for (int i = 0; i < member->node->input_count; i++) {
            struct cpu_view input = member->node->inputs[i];
            if (!cpu_view_reshape(&input, product_shape(product)))
                return false;
        }
    }
    return true;
}

struct cpu_fused_loop *cpu_fused_loop_of_group(struct ir_arena *arena,
                                               const struct cpu_group *group)
{
    struct draft draft;
    draft_init(&draft, arena, group->domain, group->axis);
    if (group->product) {
        int16_t value =
            emit(&draft, (struct cpu_instruction){.action = CPU_TAKE_PRODUCT}, group->product);
        if (group->product->last_reader != group)
            emit_store(&draft, cpu_view_of(group->product), value);
    }
    for (const struct cpu_member *member = group->members; member; member = member->next)
        emit_node(&draft, member->node);
    return finish(&draft, group->product);
}

struct cpu_fused_loop *cpu_fused_loop_of_copy(struct ir_arena *arena, struct cpu_view to,
                                              struct cpu_view from)
{
    struct draft draft;
    draft_init(&draft, arena, to.dims, CPU_NONE);
    emit_store(&draft, to, emit_input(&draft, &from));
    return finish(&draft, NULL);
}
