/* States, branches and loops. The IR has no control flow, so a branch is decided or both sides are
 * taken, and a loop whose length is known is written out. */
#include "ir/mil/import/importer.h"

#define MAX_UNROLLED_STATEMENTS 100000

static const struct mil_var *state_of(struct mil_importer *im)
{
    const struct mil_var *state = mil_required(im, "input");
    if (state->type->kind != MIL_STATE)
        mil_reject(im, MIL_INVALID, "'%s' needs a state, found %s", im->statement->op_name,
                   mil_spell_type(state->type).text);
    return state;
}

struct ir_op *mil_import_read_state(struct mil_importer *im)
{
    return mil_value_of(im, state_of(im));
}

struct ir_op *mil_import_write_state(struct mil_importer *im)
{
    const struct mil_var *state = state_of(im);
    struct ir_op *held = mil_value_of(im, state), *data = mil_tensor(im, "data");
    if (held->type != data->type)
        mil_reject(im, MIL_INVALID, "cannot write %s to a state of %s",
                   ir_spell_type(data->type).text, ir_spell_type(held->type).text);
    im->values[state->id] = data;
    return NULL;
}

/* The first of a statement's two blocks. A check of types goes through each block by itself. */
static const struct mil_block *two_blocks(struct mil_importer *im)
{
    const struct mil_block *first = im->statement->blocks;
    if (!im->options)
        mil_reject(im, MIL_UNSUPPORTED, "its blocks are checked by themselves");
    if (!first || !first->next || first->next->next)
        mil_reject(im, MIL_INVALID, "'%s' needs two blocks", im->statement->op_name);
    return first;
}

/* Imports a block on `inputs`, of which it may take none, and gives its outputs. */
static void run_block(struct mil_importer *im, const struct mil_block *block,
                      struct ir_op *const *inputs, uint32_t input_count, struct ir_op **outputs,
                      uint32_t output_count)
{
    const struct mil_statement *owner = im->statement;
    if (block->input_count != input_count || block->output_count != output_count)
        mil_reject(im, MIL_INVALID, "a block of this '%s' must take %u values and give %u",
                   owner->op_name, input_count, output_count);
    im->unrolled += block->statement_count + 1;
    if (im->unrolled > MAX_UNROLLED_STATEMENTS)
        mil_reject(im, MIL_UNSUPPORTED, "written out, it has more than %d statements",
                   MAX_UNROLLED_STATEMENTS);
    for (uint32_t i = 0; i < input_count; i++)
        im->values[block->inputs[i].var->id] = inputs[i];
    mil_for_each_statement (statement, block)
        mil_import_statement(im, statement);
    im->statement = owner;
    im->b.loc = owner->loc;
    for (uint32_t i = 0; i < output_count; i++)
        outputs[i] = mil_value_of(im, block->outputs[i].var);
}

static bool writes_state(const struct mil_block *block)
{
    bool writes = false;
    for (; block; block = block->next) {
        mil_for_each_statement (statement, block)
            writes |= statement->opcode == MIL_WRITE_STATE || writes_state(statement->blocks);
    }
    return writes;
}

static struct ir_op **new_values(struct mil_importer *im, uint32_t count)
{
    return (struct ir_op **)mil_scratch(im, count, sizeof(void *));
}

struct ir_op *mil_import_cond(struct mil_importer *im)
{
    const struct mil_block *then = two_blocks(im);
    uint32_t count = im->statement->result_count;
    struct ir_op **values = new_values(im, count), **others = new_values(im, count);
    struct ir_op *pred =
        mil_built(im, ir_reshape(&im->b, mil_tensor(im, "pred"), (struct ir_ints){0}));
    double truth;
    bool known = ir_is_splat(mil_tensor(im, "pred"), &truth);
    if (!known && writes_state(then))
        mil_reject(im, MIL_UNSUPPORTED, "it writes a state, on a condition known only at run time");
    run_block(im, known && truth == 0 ? then->next : then, NULL, 0, values, count);
    if (!known)
        run_block(im, then->next, NULL, 0, others, count);
    for (uint32_t i = 0; i < count; i++) {
        if (!known && values[i]->type != others[i]->type)
            mil_reject(im, MIL_UNSUPPORTED, "its branches give %s and %s",
                       ir_spell_type(values[i]->type).text, ir_spell_type(others[i]->type).text);
        mil_set_result(im, i, known ? values[i] : ir_select(&im->b, pred, values[i], others[i]));
    }
    return NULL;
}

struct ir_op *mil_import_while_loop(struct mil_importer *im)
{
    const struct mil_block *test = two_blocks(im);
    int count;
    struct ir_op **values = mil_tensors(im, "loop_vars", &count);
    if (count == 2 && mil_import_gru_loop(im, values))
        return NULL;
    for (;;) {
        struct ir_op *more;
        double truth;
        run_block(im, test, values, (uint32_t)count, &more, 1);
        if (!ir_is_splat(more, &truth))
            mil_reject(im, MIL_UNSUPPORTED, "its number of rounds is known only at run time");
        if (truth == 0)
            break;
        run_block(im, test->next, values, (uint32_t)count, values, (uint32_t)count);
    }
    for (int i = 0; i < count; i++)
        mil_set_result(im, (uint32_t)i, values[i]);
    return NULL;
}
