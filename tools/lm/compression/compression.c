#include "tools/lm/compression/compression.h"

#include "ir/support/digest.h"
#include "ir/support/vec.h"
#include "tools/lm/tokenizer/utf8.h"

#include <fnmatch.h>
#include <stdlib.h>

/* With fewer tokens than a projection has inputs, its statistics cannot have full rank. */
enum { FEW_TOKENS = 2048 };

static const struct form {
    const char *name;
    int bits;
    bool is_palette;
    bool samples_text; /* With more bits, calibration gains too little to be worth the wait. */
} forms[] = {
    {"none", 16, false, false}, {"int8", 8, false, false}, {"lut8", 8, true, false},
    {"lut6", 6, true, true},    {"lut4", 4, true, true},
};

static const struct form *form_of(const char *rule)
{
    size_t length = strcspn(rule, "=");
    for (size_t i = 0; i < IR_COUNT_OF(forms); i++) {
        if (length == strlen(forms[i].name) && strncmp(rule, forms[i].name, length) == 0)
            return &forms[i];
    }
    return NULL;
}

static bool covers(const char *rule, const char *weight)
{
    const char *equals = strchr(rule, '=');
    return !equals || fnmatch(equals + 1, weight, 0) == 0;
}

static bool covers_a_matrix(const struct lm_model *model, const char *rule)
{
    for (size_t i = 0; i < model->checkpoint.tensors.count; i++) {
        const struct ir_named_array *tensor = model->checkpoint.tensors.items[i];
        if (tensor->array.rank == 2 && covers(rule, tensor->name) &&
            (ir_has_prefix(tensor->name, model->family->body) ||
             (!model->tied && strcmp(tensor->name, LM_HEAD_WEIGHT) == 0)))
            return true;
    }
    for (size_t i = 0; i < model->aliases.count; i++) {
        const char *name = model->aliases.items[i].name;
        if (covers(rule, name) && ir_checkpoint_find(&model->checkpoint, name)->array.rank == 2)
            return true;
    }
    return false;
}

static bool push_rule(struct lm_compression *c, const char *rule, struct ir_error *err)
{
    return (rule && ir_vec_push(&c->rules, rule)) || ir_fail_memory(err);
}

/* A palette with no pattern is for the layers. The embeddings and the head need more bits. */
static bool add_rule(struct lm_compression *c, const char *rule, struct ir_error *err)
{
    const struct lm_family *family = c->model->family;
    const struct form *form = form_of(rule);
    bool has_pattern = strchr(rule, '=') != NULL;
    if (!form)
        return ir_fail(
            err, "cannot compress to '%s'; the forms are int8, lut8, lut6, lut4 and none", rule);
    if (has_pattern && c->model->checkpoint.tensors.count && !covers_a_matrix(c->model, rule))
        return ir_fail(err,
                       "the pattern of '%s' matches none of the model's matrices, which have names "
                       "such as '%s' and '%s.0.%s.weight'",
                       rule, family->token_table, family->layer_prefix,
                       c->model->projections.items[0].name);
    if (has_pattern)
        return push_rule(c, ir_arena_strdup(&c->arena, rule), err);
    c->rules.count = 0;
    if (form == forms)
        return true;
    return push_rule(c, "int8", err) &&
           (!form->is_palette ||
            push_rule(c, ir_arena_printf(&c->arena, "%s=%s.*", rule, family->layer_prefix), err));
}

static void count_matrix(struct lm_compression *c, const char *weight, int64_t elements,
                         bool has_text)
{
    const struct form *form = forms;
    for (size_t i = 0; weight && i < c->rules.count; i++)
        form = covers(c->rules.items[i], weight) ? form_of(c->rules.items[i]) : form;
    c->read_bytes += (double)elements * form->bits / 8;
    c->needs_statistics |= has_text ? form->is_palette : form->samples_text;
}

static bool count_matrices(struct lm_compression *c, bool has_text, struct ir_error *err)
{
    const struct lm_model *model = c->model;
    for (int64_t layer = 0; layer < model->layers; layer++) {
        for (size_t i = 0; i < model->projections.count; i++) {
            const struct lm_projection *projection = &model->projections.items[i];
            count_matrix(c, lm_projection_weight(&c->arena, model, layer, projection),
                         projection->inputs * projection->outputs, has_text);
        }
    }
    count_matrix(c, lm_head_weight(model), model->vocabulary * model->dim, has_text);
    /* Made-up weights have nothing to lose. */
    c->needs_statistics &= model->checkpoint.tensors.count > 0;
    return !c->arena.failed || ir_fail_memory(err);
}

static bool check_text(const struct lm_compression *c, struct ir_error *err)
{
    for (size_t i = 0; i < c->text.count; i++) {
        if (c->text.items[i] >= c->model->vocabulary)
            return ir_fail(err, "the tokenizer gives id %d, which the model lacks",
                           c->text.items[i]);
    }
    return c->text.count > 1 || ir_fail(err, "there is no text to calibrate on");
}

static bool read_text(struct lm_compression *c, const char *path, struct ir_error *err)
{
    struct ir_text text = {0};
    struct tokenizer *tokenizer = NULL;
    bool ok = utf8_read_file(path, &text, err) &&
              (tokenizer = tokenizer_open(c->model->folder, err)) &&
              ((tokenizer_encode(tokenizer, ir_text_string(&text), text.length, TOKENS_FRAMED,
                                 &c->text, err) &&
                check_text(c, err)) ||
               ir_fail_in(err, "%s", path));
    tokenizer_close(tokenizer);
    ir_text_fini(&text);
    return ok;
}

static void warn_of_text(const struct lm_compression *c,
                         const struct lm_compression_options *options)
{
    struct ir_error warning;
    if (!c->needs_statistics)
        ir_error_set(&warning, "%s is not used, since only lut8, lut6 and lut4 are calibrated",
                     options->calibration);
    else
        ir_error_set(&warning,
                     "%s has only %zu tokens; with fewer than %d, text that the model samples "
                     "itself calibrates it better",
                     options->calibration, c->text.count, FEW_TOKENS);
    if (options->warn && c->text.count < FEW_TOKENS)
        options->warn(options->user, warning.message);
}

bool lm_compression_init(struct lm_compression *out, const struct lm_model *model,
                         const struct lm_compression_options *options, struct ir_error *err)
{
    *out = (struct lm_compression){.model = model};
    for (size_t i = 0; i < options->rule_count; i++) {
        if (!options->rules || !options->rules[i])
            return ir_fail(err, "rule %zu of compression is NULL", i);
        if (!add_rule(out, options->rules[i], err))
            return false;
        out->summary = ir_arena_printf(&out->arena, "%s%s%s", out->summary ? out->summary : "",
                                       i ? " " : "", options->rules[i]);
    }
    if (!count_matrices(out, options->calibration != NULL, err))
        return false;
    if (!options->calibration)
        return true;
    if (out->needs_statistics && !read_text(out, options->calibration, err))
        return false;
    warn_of_text(out, options);
    return true;
}

void lm_compression_fini(struct lm_compression *compression)
{
    free(compression->rules.items);
    free(compression->text.items);
    free(compression->statistics.items);
    ir_arena_fini(&compression->arena);
    *compression = (struct lm_compression){0};
}

void lm_compression_add_to_key(const struct lm_compression *compression, struct ir_text *key)
{
    if (!lm_compresses(compression))
        return;
    for (size_t i = 0; i < compression->rules.count; i++)
        ir_text_printf(key, "\ncompress %s", compression->rules.items[i]);
    const struct token_list *text = &compression->text;
    if (text->count)
        ir_text_puts(key, ir_digest_of(text->items, text->count * sizeof *text->items).hex);
}

bool lm_compression_apply(const struct lm_compression *compression, struct anec_compiler *compiler)
{
    if (!lm_compresses(compression))
        return true;
    const struct lm_model *model = compression->model;
    bool ok = lm_define_number(compiler, "COMPRESSED", true) &&
              (!model->tied || anec_define(compiler, "SHARED_TABLE", model->family->token_table));
    for (size_t i = 0; ok && i < compression->rules.count; i++)
        ok = anec_set(compiler, ANEC_COMPRESS, compression->rules.items[i]);
    for (size_t i = 0; ok && i < compression->statistics.count; i++)
        ok = anec_set(compiler, ANEC_CALIBRATE, compression->statistics.items[i]);
    return ok;
}
