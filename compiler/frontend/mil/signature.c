/* Which function of a program is meant, the shapes of its inputs, and what its caller should know.
 */
#include "compiler/frontend/mil/file.h"
#include "compiler/frontend/shapes.h"
#include "ir/mil/shapes.h"

#include <inttypes.h>

enum { LAST_WHOLE_F16 = 2048, MOST_USES_FOLLOWED = 256 };

struct mil_function *foreign_choose_function(const struct foreign_file *file, const char *name,
                                             struct ir_diags *diags)
{
    const struct mil_program *program = file->program;
    if (!name && file->package.program && program->functions->next)
        ir_report(diags, IR_WARNING, (struct ir_loc){.source = program->loc.source},
                  "of the package's functions only the default, '%s', is read; --graph chooses one",
                  program->functions->name);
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

/* Says where the graph's signature is not the model's own. */
static void note_signature(const struct foreign_file *file, const struct mil_function *function,
                           struct ir_diags *diags)
{
    diags->dropped_last = false; /* These notes follow no remark. */
    for (uint32_t i = 0; i < function->body.input_count; i++) {
        const struct mil_port *input = &function->body.inputs[i];
        if (input->image)
            ir_report(
                diags, IR_NOTE, input->loc,
                "input '%s' is an image, and becomes %s: %s pixels, channels first, not scaled",
                input->var->name, mil_spell_type(input->var->type).text, input->image);
    }
    if (file->package.label_count > 0)
        ir_report(diags, IR_NOTE, function->loc,
                  "this is a classifier; the scores of its %zu labels become a tensor",
                  file->package.label_count);
}

/* The most entries of any table that a value indexes, by way of a few elementwise ops and moves. */
static int64_t entries_indexed(const struct ir_op *value, int *budget)
{
    int64_t most = 0;
    for (const struct ir_use *use = value->uses; use && --*budget > 0; use = use->next) {
        const struct ir_op *user = use->user;
        int64_t entries = 0;
        if (user->opcode == IR_GATHER && use == &user->operands[1])
            entries = ir_operand(user, 0)->type->dims[user->attrs->gather.axis];
        else if (user->type->dtype == IR_I32 &&
                 ir_opcode_is(user->opcode, IR_OP_ELEMENTWISE | IR_OP_MOVES))
            entries = entries_indexed(user, budget);
        most = entries > most ? entries : most;
    }
    return most;
}

/* coremltools gives an input that type unless it is told another, even for token ids. */
static void warn_of_rounded_ids(const struct ir_graph *graph, struct ir_diags *diags)
{
    ir_for_each_op (op, graph->sources) {
        int budget = MOST_USES_FOLLOWED;
        int64_t entries =
            op->opcode == IR_INPUT && op->type->dtype == IR_F16 ? entries_indexed(op, &budget) : 0;
        if (entries > LAST_WHOLE_F16 + 1)
            ir_report(diags, IR_WARNING, op->loc,
                      "input '%s' indexes %" PRId64
                      " entries, but is fp16, which rounds whole numbers above %d; convert the "
                      "model again with an int32 input",
                      op->attrs->input.name, entries, LAST_WHOLE_F16);
    }
}

void foreign_remark_on_signature(const struct foreign_file *file,
                                 const struct mil_function *function, const struct ir_graph *graph,
                                 struct ir_diags *diags)
{
    note_signature(file, function, diags);
    warn_of_rounded_ids(graph, diags);
}
