/* One rendering: JSON in, marked text out. */
#include "tools/lm/jinja/run.h"

struct converter {
    struct jinja_machine *m;
    const struct jinja_input *input;
    uint8_t mark;
};

static struct jinja_value from_text(struct converter c, const char *text, size_t length)
{
    return jinja_text(c.m, (struct jinja_string){.bytes = text, .length = length, .mark = c.mark});
}

static bool is_trusted(const struct jinja_input *input, const char *key, const json_t *value)
{
    if (!input->trusted_key || !json_is_string(value) || strcmp(key, input->trusted_key) != 0)
        return false;
    struct jinja_string s = {.bytes = json_string_value(value),
                             .length = json_string_length(value)};
    for (const char *const *trusted = input->trusted_values; *trusted; trusted++)
        if (jinja_string_is(s, *trusted))
            return true;
    return false;
}

static struct jinja_value from_json(struct converter c, const json_t *json)
{
    if (json_is_string(json))
        return from_text(c, json_string_value(json), json_string_length(json));
    if (json_is_number(json))
        return json_is_integer(json) ? jinja_int(json_integer_value(json))
                                     : jinja_float(json_real_value(json));
    if (!json_is_array(json) && !json_is_object(json))
        return json_is_boolean(json) ? jinja_bool(json_is_true(json)) : JINJA_NONE_VALUE;

    struct jinja_value out = jinja_collection(c.m, json_is_array(json) ? JINJA_LIST : JINJA_DICT);
    const char *key;
    json_t *member;
    jinja_enter(c.m);
    for (size_t i = 0; i < json_array_size(json); i++)
        jinja_push(c.m, out.list, from_json(c, json_array_get(json, i)));
    json_object_foreach((json_t *)json, key, member)
    {
        struct converter inner = {c.m, c.input, is_trusted(c.input, key, member) ? 0 : c.mark};
        jinja_push(c.m, out.dict, from_text(c, key, strlen(key)));
        jinja_push(c.m, out.dict, from_json(inner, member));
    }
    jinja_leave(c.m);
    return out;
}

static struct jinja_scope *scope_of(struct converter c, const json_t *object,
                                    struct jinja_scope *outer)
{
    struct jinja_scope *scope = jinja_scope_create(c.m, outer);
    if (json_is_object(object))
        scope->variables = *from_json(c, object).dict;
    return scope;
}

static void render(struct jinja_machine *m, const struct jinja_input *input,
                   struct jinja_output *out)
{
    struct jinja_scope *scope = jinja_scope_create(m, NULL);
    for (const struct jinja_builtin *builtin = jinja_functions; builtin->name; builtin++) {
        struct jinja_function *function = jinja_alloc(m, 1, sizeof *function);
        *function = (struct jinja_function){.name = builtin->name, .run = builtin->run};
        jinja_define(m, scope, builtin->name,
                     (struct jinja_value){JINJA_FUNCTION, .function = function});
    }
    scope = scope_of((struct converter){m, input, 0}, input->variables, scope);
    scope = scope_of((struct converter){m, input, JINJA_FROM_DATA}, input->data, scope);

    struct jinja_string text = jinja_capture(m, scope, m->parsed->body);
    uint8_t *marks = jinja_alloc(m, text.length, 1);
    for (size_t i = 0; i < text.length; i++)
        marks[i] = jinja_mark_at(text, i);
    out->text = jinja_c_string(m, text);
    out->marks = marks;
    out->length = text.length;
}

bool jinja_render(const struct jinja_template *parsed, const struct jinja_input *input,
                  struct jinja_output *out, struct ir_error *err)
{
    *out = (struct jinja_output){0};
    struct jinja_machine m = {parsed, &out->arena, .line = 1, .err = err};
    if (setjmp(m.failed))
        return false;
    render(&m, input, out);
    return true;
}

void jinja_output_fini(struct jinja_output *output)
{
    ir_arena_fini(&output->arena);
}
