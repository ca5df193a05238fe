/* MIL text as a front end. */
#include "compiler/frontend/frontend.h"
#include "compiler/frontend/mil/foreign.h"
#include "ir/limits.h"

static struct foreign_input text_of(const struct frontend_input *input)
{
    return (struct foreign_input){input->path, input->bytes, input->size_bytes};
}

static bool recognise(const struct frontend_input *input)
{
    struct foreign_input text = text_of(input);
    return foreign_is_mil(&text);
}

static struct ir_graph *load(const struct frontend_input *input,
                             const struct frontend_options *options, struct ir_checkpoint *weights)
{
    struct foreign_input text = text_of(input);
    return foreign_load(&text, options->graph, weights, options->diags);
}

static bool check_syntax(const struct frontend_input *input, const struct frontend_options *options)
{
    struct foreign_input text = text_of(input);
    return foreign_parse(&text, options->diags);
}

static bool check_rules(const struct frontend_input *input, const struct frontend_options *options)
{
    struct foreign_input text = text_of(input);
    return foreign_check(&text, options->target, options->name_chips, options->diags);
}

const struct frontend frontend_mil = {
    .suffix = ".mil",
    .is_text = true,
    .max_bytes = IR_MAX_MIL_BYTES,
    .brings_weights = true,
    .recognise = recognise,
    .load = load,
    .check_syntax = check_syntax,
    .check_rules = check_rules,
    .add_weights = foreign_add_weights,
};
