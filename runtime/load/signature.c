#include "runtime/load/signature.h"

#include "ir/diag/error.h"
#include "ir/mil/shapes.h"

#include <string.h>

static bool is_flexible(const struct mil_type *type)
{
    for (int axis = 0; type->kind == MIL_TENSOR && axis < type->rank; axis++) {
        if (type->dims[axis] == MIL_UNKNOWN_DIM)
            return true;
    }
    return false;
}

static bool admits(const struct mil_type *type, const struct anert_shape *shape)
{
    bool ok = shape->rank == type->rank;
    for (int axis = 0; ok && axis < type->rank; axis++)
        ok = type->dims[axis] == MIL_UNKNOWN_DIM ? shape->dims[axis] > 0
                                                 : shape->dims[axis] == type->dims[axis];
    return ok;
}

static bool fix_input(struct mil_program *program, struct mil_port *input,
                      const struct anert_shape *shapes, size_t shape_count, struct ir_error *err)
{
    const char *name = input->var->name;
    const struct mil_type *type = mil_held_type(input->var->type);
    const int64_t *dims = input->default_dims;
    for (size_t i = 0; i < shape_count; i++) {
        if (strcmp(shapes[i].name, name) != 0)
            continue;
        if (!admits(type, &shapes[i]))
            return ir_fail(err, "input '%s' is %s, and cannot have the shape %s", name,
                           mil_spell_type(type).text,
                           ir_spell_list(shapes[i].dims, shapes[i].rank).text);
        dims = shapes[i].dims;
    }
    if (!dims)
        return ir_fail(err,
                       "input '%s' is %s, and has no default shape; give it values, which have one",
                       name, mil_spell_type(type).text);
    return mil_set_input_shape(program, input, dims) || ir_fail_memory(err);
}

bool rt_fix_shapes(struct mil_program *program, struct mil_function *function,
                   const struct anert_shape *shapes, size_t shape_count, struct ir_error *err)
{
    bool any = false;
    for (uint32_t i = 0; i < function->body.input_count; i++) {
        struct mil_port *input = &function->body.inputs[i];
        if (!is_flexible(mil_held_type(input->var->type)))
            continue;
        if (!fix_input(program, input, shapes, shape_count, err))
            return false;
        any = true;
    }
    if (!any)
        return true;
    struct ir_diags diags = ir_diags_into_error(err);
    return mil_infer_shapes(program, function, &diags);
}

static bool make_identity(struct mil_program *program, struct mil_statement *statement,
                          struct mil_var *operand)
{
    statement->opcode = MIL_IDENTITY;
    statement->op_name = mil_op_table[MIL_IDENTITY].name;
    statement->args =
        ir_arena_copy(&program->arena, &(struct mil_arg){"x", operand}, sizeof(struct mil_arg));
    statement->arg_count = 1;
    statement->attr_count = 0;
    return statement->args != NULL;
}

/* Gives a write_state, which has no result, one that stands for the state from there on. */
static struct mil_var *add_result(struct mil_program *program, struct mil_function *function,
                                  struct mil_statement *statement, const struct mil_var *state)
{
    struct mil_var result = {
        .name = ir_arena_printf(&program->arena, "%s_written_at_%u", state->name, statement->index),
        .type = state->type,
        .def = statement,
        .id = function->var_count++};
    statement->results = ir_arena_copy(&program->arena, &result, sizeof result);
    statement->result_count = statement->results != NULL;
    return program->arena.failed ? NULL : statement->results;
}

/* Turns the reads and writes of a state into copies. `*latest` becomes its last value. */
static bool follow_state(struct mil_program *program, struct mil_function *function,
                         struct mil_var *state, struct mil_var **latest, struct ir_error *err)
{
    uint32_t uses_left = state->use_count;
    state->type = mil_held_type(state->type);
    state->use_count = 0;
    *latest = state;
    for (struct mil_statement *statement = function->body.first; statement;
         statement = statement->next) {
        bool reads = statement->opcode == MIL_READ_STATE;
        const struct mil_arg *data =
            statement->opcode == MIL_WRITE_STATE ? mil_find_arg(statement, "data", NULL) : NULL;
        if ((!reads && !data) || mil_operand(statement, "input") != state)
            continue;
        uses_left--;
        (*latest)->use_count += reads;
        if (!make_identity(program, statement, reads ? *latest : data->var) ||
            (!reads && !(*latest = add_result(program, function, statement, state))))
            return ir_fail_memory(err);
    }
    return uses_left == 0 || ir_fail(err,
                                     "state '%s' is used inside a loop or a branch; compile the "
                                     "model with anec, and load the MIL",
                                     state->name);
}

bool rt_expose_states(struct mil_program *program, struct mil_function *function,
                      struct rt_states *out, struct ir_error *err)
{
    struct mil_block *body = &function->body;
    *out = (struct rt_states){
        ir_arena_array(&program->arena, body->input_count, sizeof *out->inputs), 0};
    struct mil_port *outputs = ir_arena_array(
        &program->arena, (size_t)body->output_count + body->input_count, sizeof *outputs);
    if (program->arena.failed)
        return ir_fail_memory(err);
    for (uint32_t i = 0; i < body->output_count; i++)
        outputs[i] = body->outputs[i];
    body->outputs = outputs;
    for (uint32_t i = 0; i < body->input_count; i++) {
        struct mil_var *state = body->inputs[i].var, *latest = state;
        if (state->type->kind == MIL_STATE && !follow_state(program, function, state, &latest, err))
            return false;
        if (latest == state)
            continue;
        latest->use_count++;
        outputs[body->output_count++] = (struct mil_port){.var = latest, .loc = latest->def->loc};
        out->inputs[out->count++] = i;
    }
    return true;
}
