/* Lays a conversation out as a model was trained to read it, by running its chat template as
 * transformers' apply_chat_template does. */
#ifndef TOOLS_LM_CHAT_RENDER_H
#define TOOLS_LM_CHAT_RENDER_H

#include "tools/lm/jinja/jinja.h"

struct chat_conversation {
    const json_t *messages;  /* A list of objects. */
    const json_t *tools;     /* A list, or NULL. */
    const json_t *variables; /* An object, or NULL: bos_token, enable_thinking and the like. */
    bool add_generation_prompt;
};

/* The source of the template called "chatml", "llama3" or "plain"; NULL for any other name. That is
 * the model's `own`, which may be NULL, if it is of that format. */
const char *chat_choose_template(const char *name, const char *own);

/* The bytes that came from the messages or the tools are marked JINJA_FROM_DATA, but for the usual
 * roles, which some templates spell into a special token. Finalize `out` whatever the result. */
bool chat_render(const struct jinja_template *layout, const struct chat_conversation *conversation,
                 struct jinja_output *out, struct ir_error *err);

#endif
