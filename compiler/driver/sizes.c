/* --sizes: one model as several graphs, each loaded with other values for some names. */
#include "compiler/driver/driver.h"

#include <stdlib.h>

struct size_loader {
    struct anec_model *model;
    const struct frontend_input *input;
    struct frontend_options options; /* Its defines are a copy, which grows by the values. */
    size_t given_defines;
};

bool driver_note_size(struct anec_model *model, const char *label)
{
    if (label)
        ir_report(&model->compiler->diags, IR_NOTE, (struct ir_loc){0}, "at the size %s", label);
    return false;
}

static const struct ir_op *next_input(const struct ir_op *op)
{
    while (op && op->opcode != IR_INPUT)
        op = op->next;
    return op;
}

static bool have_equal_inputs(const struct ir_graph *first, const struct ir_graph *second)
{
    const struct ir_op *a = next_input(first->sources->first);
    const struct ir_op *b = next_input(second->sources->first);
    for (; a && b; a = next_input(a->next), b = next_input(b->next))
        if (!ir_shape_equal(a->type, b->type))
            return false;
    return !a && !b;
}

static const char *label_values(struct size_loader *loader)
{
    const char *label = NULL;
    for (size_t i = loader->given_defines; i < loader->options.defines.count; i++) {
        const struct frontend_binding *value = &loader->options.defines.items[i];
        label = ir_arena_printf(&loader->model->compiler->strings, "%s%s%s=%s", label ? label : "",
                                label ? "," : "", value->name, value->text);
    }
    return label;
}

static bool load_one(struct size_loader *loader)
{
    struct anec_model *model = loader->model;
    struct driver_size size = {.label = label_values(loader)};
    size.graph = model->frontend->load(loader->input, &loader->options, &model->weights);
    if (!size.graph)
        return driver_note_size(model, size.label);
    if (!ir_vec_push(&model->sizes, size)) {
        ir_graph_destroy(size.graph);
        return driver_out_of_memory(model->compiler);
    }
    for (size_t i = 0; i + 1 < model->sizes.count; i++)
        if (have_equal_inputs(model->sizes.items[i].graph, size.graph))
            return driver_fail(
                model->compiler,
                "%s: the inputs have the same shapes at %s and at %s, so a run could "
                "not choose between those sizes",
                loader->input->path, model->sizes.items[i].label, size.label);
    return true;
}

/* Gives the names from `first` on each of their values in turn. */
static bool load_each(struct size_loader *loader, size_t first)
{
    struct anec_compiler *compiler = loader->model->compiler;
    if (first == compiler->sizes.count)
        return load_one(loader);
    const struct frontend_binding *sizes = &compiler->sizes.items[first];
    for (const char *text = sizes->text;; text++) {
        size_t length = strcspn(text, ",");
        struct frontend_binding value = {sizes->name,
                                         ir_arena_strndup(&compiler->strings, text, length)};
        if (!value.text || !ir_vec_push(&loader->options.defines, value))
            return driver_out_of_memory(compiler);
        if (!load_each(loader, first + 1))
            return false;
        loader->options.defines.count--;
        text += length;
        if (!*text)
            return true;
    }
}

static bool is_bound(const struct frontend_binding *bindings, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(bindings[i].name, name) == 0)
            return true;
    return false;
}

static bool check_sizes(struct anec_compiler *compiler)
{
    size_t combinations = 1;
    for (size_t i = 0; i < compiler->sizes.count; i++) {
        const char *name = compiler->sizes.items[i].name, *text = compiler->sizes.items[i].text;
        if (is_bound(compiler->sizes.items, i, name) ||
            is_bound(compiler->defines.items, compiler->defines.count, name))
            return driver_fail(compiler, "--sizes sets '%s', which another flag sets too", name);
        size_t value_count = 0;
        for (const char *at = text; value_count == 0 || *at++; value_count++) {
            size_t digits = strspn(at, "0123456789");
            if (digits == 0 || !strchr(",", at[digits]))
                return driver_fail(compiler,
                                   "--sizes takes whole numbers, as in %s=32,128,512; found '%s'",
                                   name, text);
            at += digits;
        }
        combinations *= value_count;
        if (combinations > DRIVER_MAX_SIZES || i == DRIVER_MAX_SIZES)
            return driver_fail(compiler, "--sizes asks for more than the limit of %d sizes",
                               DRIVER_MAX_SIZES);
    }
    return true;
}

bool driver_load_sizes(struct anec_model *model, const struct frontend_input *input,
                       const struct frontend_options *options)
{
    struct size_loader loader = {model, input, *options, options->defines.count};
    loader.options.defines = (frontend_bindings){0};
    bool ok = check_sizes(model->compiler);
    for (size_t i = 0; ok && i < options->defines.count; i++)
        ok = ir_vec_push(&loader.options.defines, options->defines.items[i]) ||
             driver_out_of_memory(model->compiler);
    ok = ok && load_each(&loader, 0);
    free(loader.options.defines.items);
    return ok;
}
