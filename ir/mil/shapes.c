#include "ir/mil/shapes.h"

const struct mil_type *mil_type_with_dims(struct mil_program *program, const struct mil_type *type,
                                          const int64_t *dims)
{
    struct ir_arena *arena = &program->arena;
    struct mil_type copy = *type;
    if (type->kind == MIL_STATE) {
        const struct mil_type *held = mil_type_with_dims(program, type->members[0], dims);
        copy.members =
            (const struct mil_type **)ir_arena_copy(arena, (void *)&held, sizeof(void *));
    } else if (type->rank > 0) {
        copy.dims = ir_arena_copy(arena, dims, (size_t)type->rank * sizeof *dims);
    }
    return arena->failed ? NULL : ir_arena_copy(arena, &copy, sizeof copy);
}

bool mil_set_input_shape(struct mil_program *program, struct mil_port *input, const int64_t *dims)
{
    const struct mil_type *type = mil_type_with_dims(program, input->var->type, dims);
    if (type)
        input->var->type = type;
    return type != NULL;
}
