/* Lays a conversation out as a model was trained to read it. We do not run a model's Jinja
 * template: we recognise its format, and take from its text what varies between models. */
#ifndef TOOLS_LM_CHAT_TEMPLATE_H
#define TOOLS_LM_CHAT_TEMPLATE_H

#include "tools/lm/tokenizer/conventions.h"

#define CHAT_FORMAT_NAMES "auto|chatml|llama3|plain"
enum chat_format { CHAT_AUTO, CHAT_CHATML, CHAT_LLAMA3, CHAT_PLAIN };

struct chat_template {
    enum chat_format format;    /* Not CHAT_AUTO. */
    const char *start;          /* Before everything. */
    const char *default_system; /* NULL for none. */
    const char *system_preface; /* Before the system prompt, which then is always there; or NULL. */
    const char *end_of_turn;    /* What the model writes when it has answered. */
    bool trims;                 /* Messages lose the white space around them. */
    bool drops_thoughts;        /* Earlier replies lose all up to their </think>. */
};

/* With CHAT_AUTO, a model that has no template gets CHAT_PLAIN, and one whose template we do not
 * know is an error. The strings lie in the conventions' arena. */
bool chat_template_choose(struct chat_template *out, enum chat_format format,
                          struct conventions *conventions, struct ir_error *err);

/* Appends the prompt for the next reply. `turns` are UTF-8 and alternate, from the user's to the
 * user's. `system` may be NULL. */
void chat_template_render(const struct chat_template *layout, const char *system,
                          char *const *turns, size_t turn_count, struct ir_text *out);

#endif
