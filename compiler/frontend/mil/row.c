/* MIL text, and Core ML's packages, as front ends. */
#include "compiler/frontend/mil/foreign.h"
#include "ir/limits.h"
#include "ir/mil/package.h"

static struct foreign_input input_of(const struct frontend_input *input,
                                     const struct frontend_options *options)
{
    return (struct foreign_input){input->path, input->bytes, input->size_bytes, options};
}

static bool recognise_text(const struct frontend_input *input)
{
    struct foreign_input foreign = input_of(input, NULL);
    return foreign_is_mil(&foreign);
}

static bool recognise_package(const struct frontend_input *input)
{
    return mil_is_package(input->path);
}

static struct ir_graph *load(const struct frontend_input *input,
                             const struct frontend_options *options, struct ir_checkpoint *weights)
{
    struct foreign_input foreign = input_of(input, options);
    return foreign_load(&foreign, weights);
}

static bool check_syntax(const struct frontend_input *input, const struct frontend_options *options)
{
    struct foreign_input foreign = input_of(input, options);
    return foreign_parse(&foreign, options->diags);
}

static bool check_rules(const struct frontend_input *input, const struct frontend_options *options)
{
    struct foreign_input foreign = input_of(input, options);
    return foreign_check(&foreign, options->target, options->name_chips, options->diags);
}

const struct frontend frontend_mil = {
    .suffix = ".mil",
    .is_text = true,
    .max_bytes = IR_MAX_MIL_BYTES,
    .brings_weights = true,
    .recognise = recognise_text,
    .load = load,
    .check_syntax = check_syntax,
    .check_rules = check_rules,
    .add_weights = foreign_add_weights,
};

const struct frontend frontend_package = {
    .suffix = ".mlpackage",
    .is_folder = true,
    .is_for_coreml = true,
    .brings_weights = true,
    .recognise = recognise_package,
    .load = load,
    .check_syntax = check_syntax,
    .check_rules = check_rules,
    .add_weights = foreign_add_weights,
};
