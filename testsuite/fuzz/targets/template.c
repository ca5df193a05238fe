/* A chat template, run on one conversation. It gives UTF-8, or an error with its name. */
#include "testsuite/fuzz/support/fuzz.h"
#include "tools/lm/chat/render.h"
#include "tools/lm/tokenizer/utf8.h"

static const char request[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": \" H\\u00e9 \\ud83d\\ude00\\n\"},"
    " {\"role\": \"assistant\", \"content\": [{\"text\": \"a\"}], \"tool_calls\": [{\"n\": 0.5}]}],"
    " \"tools\": [{\"name\": \"f\"}], \"xs\": [3, 1, 2], \"s\": \"a \\u00df\", \"nothing\": null,"
    " \"d\": {\"b\": 1, \"a\": [true]}, \"people\": [{\"n\": \"bo\", \"age\": 30}, {\"n\": "
    "\"Al\"}]}";

void fuzz_template(struct fuzz_input input)
{
    json_t *variables = json_loads(request, 0, NULL);
    struct chat_conversation conversation = {json_object_get(variables, "messages"),
                                             json_object_get(variables, "tools"), variables, true};
    struct ir_error err;
    struct jinja_output output = {0};
    struct jinja_template *layout = jinja_parse("input.jinja", input.bytes, input.size_bytes, &err);
    if (layout && chat_render(layout, &conversation, &output, &err)) {
        FUZZ_REQUIRE(utf8_check(output.text, output.length, &err), err.message);
        fuzz_touch(output.marks, output.length);
    } else {
        FUZZ_REQUIRE(ir_has_prefix(err.message, "input.jinja:"), err.message);
    }
    jinja_output_fini(&output);
    jinja_destroy(layout);
    json_decref(variables);
}
