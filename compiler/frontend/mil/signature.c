/* Which function of a program is meant, and the shapes of its inputs. */
#include "compiler/frontend/mil/file.h"
#include "compiler/frontend/shapes.h"
#include "ir/mil/shapes.h"

struct mil_function *foreign_choose_function(const struct foreign_file *file, const char *name,
                                             struct ir_diags *diags)
{
    const struct mil_program *program = file->program;
    if (!name && (file->package.program || !program->functions->next))
        return program->functions;
    struct mil_function *chosen = mil_find_function(program, name ? name : "main");
    if (chosen)
        return chosen;
    struct ir_text names = {0};
    mil_for_each_function (function, program)
        ir_text_printf(&names, "%s'%s'", names.length ? ", " : "", function->name);
    ir_report(diags, IR_ERROR, (struct ir_loc){.source = program->loc.source},
              "there is no function '%s'; choose one of %s with --graph", name ? name : "main",
              ir_text_string(&names));
    ir_text_fini(&names);
    return NULL;
}

/* An input that no graph can take passes for a scalar here, and is refused by the import. */
static struct frontend_shape declared_shape(const struct mil_port *input)
{
    const struct mil_type *type = mil_held_type(input->var->type);
    struct frontend_shape shape = {
        .input = input->var->name, .loc = input->loc, .default_dims = input->default_dims};
    if (type->kind == MIL_TENSOR && type->rank <= IR_MAX_RANK)
        shape.rank = type->rank;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = type->dims[i] == MIL_UNKNOWN_DIM ? FRONTEND_UNKNOWN : type->dims[i];
    return shape;
}

bool foreign_fix_inputs(struct foreign_file *file, struct mil_function *function,
                        const struct frontend_options *options)
{
    struct mil_block *body = &function->body;
    struct frontend_shape *shapes =
        ir_arena_array(&file->arena, (size_t)body->input_count + 1, sizeof *shapes);
    for (uint32_t i = 0; shapes && i < body->input_count; i++)
        shapes[i] = declared_shape(&body->inputs[i]);
    if (shapes && !frontend_resolve_shapes(shapes, body->input_count, options))
        return false;
    bool ok = shapes != NULL;
    for (uint32_t i = 0; ok && i < body->input_count; i++)
        ok = shapes[i].rank == 0 ||
             mil_set_input_shape(file->program, &body->inputs[i], shapes[i].dims);
    if (!ok)
        ir_report(options->diags, IR_ERROR, function->loc, "out of memory");
    return ok;
}

bool foreign_apply_shapes(struct foreign_file *file, const struct frontend_options *options)
{
    if (!options || options->shapes.count == 0)
        return true;
    struct mil_function *function = foreign_choose_function(file, options->graph, options->diags);
    return function && foreign_fix_inputs(file, function, options) &&
           mil_infer_shapes(file->program, function, options->diags);
}
