#include "tools/lm/chat/template.h"

#include "tools/lm/tokenizer/utf8.h"

#include <time.h>

enum role { SYSTEM, USER, ASSISTANT };

#define CHATML_HEADER(role) "<|im_start|>" role "\n"
#define LLAMA3_HEADER(role) "<|start_header_id|>" role "<|end_header_id|>\n\n"

static const struct format {
    const char *headers[3]; /* By role. */
    const char *footer, *end_of_turn;
    const char *cue; /* Asks for a reply. */
} formats[] = {
    [CHAT_CHATML] = {{CHATML_HEADER("system"), CHATML_HEADER("user"), CHATML_HEADER("assistant")},
                     "<|im_end|>\n",
                     "<|im_end|>",
                     CHATML_HEADER("assistant")},
    [CHAT_LLAMA3] = {{LLAMA3_HEADER("system"), LLAMA3_HEADER("user"), LLAMA3_HEADER("assistant")},
                     "<|eot_id|>",
                     "<|eot_id|>",
                     LLAMA3_HEADER("assistant")},
    /* The space after the cue belongs to the reply's first token. */
    [CHAT_PLAIN] = {{"", "User: ", "Assistant: "}, "\n", "\nUser:", "Assistant:"},
};

/* Copies the text at `at` up to `end`, undoing escapes. NULL if it is not all in one constant:
 * `quote` would close that, or '{' would leave plain text. */
static const char *constant_until(struct ir_arena *arena, const char *at, const char *end,
                                  char quote)
{
    struct ir_text text = {0};
    for (; *at && *at != quote && *at != '{' && strncmp(at, end, strlen(end)) != 0; at++) {
        bool escaped = *at == '\\' && at[1];
        at += escaped;
        ir_text_putc(&text, escaped && *at == 'n' ? '\n' : *at);
    }
    bool found = strncmp(at, end, strlen(end)) == 0;
    const char *copy = found ? ir_arena_strdup(arena, ir_text_string(&text)) : NULL;
    arena->failed |= text.failed;
    ir_text_fini(&text);
    return copy;
}

/* A system turn that the template spells out in full. */
static const char *chatml_default_system(struct ir_arena *arena, const char *source)
{
    static const char opening[] = "<|im_start|>system";
    for (const char *at = source; (at = strstr(at, opening)); at++) {
        char quote = at > source && strchr("'\"", at[-1]) ? at[-1] : '\0';
        const char *text = constant_until(arena, at + strlen(opening), "<|im_end|>", quote);
        if (text && text[0] == '\n')
            return text + 1;
    }
    return NULL;
}

/* From Llama 3.1 on, the system turn opens with two dates. 3.2 asks the clock for the second. */
static const char *llama3_preface(struct ir_arena *arena, const char *source)
{
    const char *at = strstr(source, "Cutting Knowledge Date:");
    const char *cutoff = at ? constant_until(arena, at, "\"", '\0') : NULL;
    if (!cutoff)
        return NULL;
    char today[32] = "26 Jul 2024";
    struct tm now;
    if (strstr(source, "strftime_now") && localtime_r(&(time_t){time(NULL)}, &now))
        strftime(today, sizeof today, "%d %b %Y", &now);
    return ir_arena_printf(arena, "%sToday Date: %s\n\n", cutoff, today);
}

static enum chat_format recognise(const char *source)
{
    if (strstr(source, "<|start_header_id|>") && strstr(source, "<|eot_id|>"))
        return CHAT_LLAMA3;
    if (strstr(source, "<|im_start|>") && strstr(source, "<|im_end|>") &&
        !strstr(source, "<|im_sep|>"))
        return CHAT_CHATML;
    return *source ? CHAT_AUTO : CHAT_PLAIN;
}

bool chat_template_choose(struct chat_template *out, enum chat_format format,
                          struct conventions *conventions, struct ir_error *err)
{
    const char *source = conventions->chat_template ? conventions->chat_template : "";
    enum chat_format own = recognise(source);
    if (format == CHAT_AUTO && (format = own) == CHAT_AUTO)
        return ir_fail(err, "the chat template is neither ChatML nor Llama 3's, and no other is "
                            "implemented; --template chooses one all the same");
    if (format != own)
        source = "";

    struct ir_arena *arena = &conventions->arena;
    *out = (struct chat_template){
        .format = format,
        .start = "",
        .end_of_turn = formats[format].end_of_turn,
        .trims = format != CHAT_CHATML || strstr(source, "| trim") || strstr(source, "|trim"),
        .drops_thoughts = strstr(source, "</think>"),
    };
    if (conventions->start_token && strstr(source, "bos_token"))
        out->start = conventions->start_token;
    else if (format == CHAT_LLAMA3)
        out->start = "<|begin_of_text|>";
    if (format == CHAT_CHATML)
        out->default_system = chatml_default_system(arena, source);
    if (format == CHAT_LLAMA3)
        out->system_preface = llama3_preface(arena, source);
    return !arena->failed || ir_fail_memory(err);
}

static const char *without_thoughts(const char *reply)
{
    for (const char *end; (end = strstr(reply, "</think>"));) {
        reply = end + strlen("</think>");
        reply += strspn(reply, "\n");
    }
    return reply;
}

static void render_turn(const struct chat_template *layout, enum role role, const char *text,
                        struct ir_text *out)
{
    if (role == ASSISTANT && layout->drops_thoughts)
        text = without_thoughts(text);
    if (layout->trims)
        text += utf8_leading_space(text, strlen(text));
    size_t length = strlen(text);
    if (layout->trims)
        length -= utf8_trailing_space(text, length);
    ir_text_puts(out, formats[layout->format].headers[role]);
    if (role == SYSTEM && layout->system_preface)
        ir_text_puts(out, layout->system_preface);
    ir_text_append(out, text, length);
    ir_text_puts(out, formats[layout->format].footer);
}

void chat_template_render(const struct chat_template *layout, const char *system,
                          char *const *turns, size_t turn_count, struct ir_text *out)
{
    ir_text_puts(out, layout->start);
    if (!system)
        system = layout->system_preface ? "" : layout->default_system;
    if (system)
        render_turn(layout, SYSTEM, system, out);
    for (size_t i = 0; i < turn_count; i++)
        render_turn(layout, i % 2 ? ASSISTANT : USER, turns[i], out);
    ir_text_puts(out, formats[layout->format].cue);
}
