/* Renders chat templates. Each line of stdin is a JSON object with a "template" or the name of a
 * "builtin", and any of "messages", "tools", "variables" and "add_generation_prompt". Each line of
 * stdout has the "text" and a digit of "marks" for each of its bytes, or else the "error". */
#include "tools/lm/chat/render.h"

#include <stdlib.h>
#include <string.h>

static json_t *describe(const struct jinja_output *output)
{
    char *marks = calloc(output->length + 1, 1);
    for (size_t i = 0; i < output->length; i++)
        marks[i] = (char)('0' + output->marks[i]);
    json_t *result = json_pack("{ss% ss}", "text", output->text, output->length, "marks", marks);
    free(marks);
    return result;
}

static json_t *render(const json_t *request)
{
    const json_t *given = json_object_get(request, "template");
    const char *builtin = json_string_value(json_object_get(request, "builtin"));
    const char *source = builtin ? chat_choose_template(builtin, json_string_value(given))
                                 : json_string_value(given);
    struct chat_conversation conversation = {
        json_object_get(request, "messages"), json_object_get(request, "tools"),
        json_object_get(request, "variables"),
        json_is_true(json_object_get(request, "add_generation_prompt"))};
    struct ir_error err;
    struct jinja_output output = {0};
    struct jinja_template *layout =
        jinja_parse("t", source, builtin ? strlen(source) : json_string_length(given), &err);
    json_t *result = layout && chat_render(layout, &conversation, &output, &err)
                         ? describe(&output)
                         : json_pack("{so}", "error", json_string_nocheck(err.message));
    jinja_output_fini(&output);
    jinja_destroy(layout);
    return result;
}

int main(void)
{
    for (json_t *request;
         (request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL));) {
        json_t *result = render(request);
        json_dumpf(result, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
        json_decref(result);
        json_decref(request);
    }
    return 0;
}
