/* From a prompt of any form to ids, and from ids to text. */
#include "ir/format/json.h"
#include "tools/lm/api/handle.h"
#include "tools/lm/tokenizer/utf8.h"

#include <inttypes.h>

static bool parse(const char *text, const char *what, json_type type, json_t **out,
                  struct ir_error *err)
{
    if (!text)
        return true;
    json_error_t error;
    if (!(*out = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error)))
        return ir_fail(err, "%s: invalid JSON at byte %d: %s", what, error.position, error.text);
    return json_typeof(*out) == type ||
           ir_fail(err, "%s must be %s", what, type == JSON_ARRAY ? "a list" : "an object");
}

static bool list_messages(const struct anelm_prompt *prompt, json_t **out, struct ir_error *err)
{
    *out = json_array();
    for (size_t i = 0; i < prompt->message_count; i++) {
        const struct anelm_message *message = &prompt->messages[i];
        if (!message->role || !message->content)
            return ir_fail(err, "message %zu lacks its role or its content", i + 1);
        if (!utf8_check(message->role, strlen(message->role), err) ||
            !utf8_check(message->content, strlen(message->content), err))
            return ir_fail_in(err, "message %zu", i + 1);
        *out = ir_json_with_item(
            *out, json_pack("{ss ss}", "role", message->role, "content", message->content));
    }
    return *out || ir_fail_memory(err);
}

static bool encode_conversation(struct anelm_model *m, const struct anelm_prompt *prompt,
                                struct token_list *out, struct ir_error *err)
{
    if (!m->layout && !(m->layout = chat_layout_open(m->options.chat_template, &m->conventions,
                                                     m->tokenizer, err)))
        return ir_fail_in(err, "%s", m->model.folder);
    json_t *messages = NULL, *tools = NULL, *variables = NULL;
    bool ok =
        (prompt->messages
             ? list_messages(prompt, &messages, err)
             : parse(prompt->messages_json, "the messages", JSON_ARRAY, &messages, err)) &&
        (json_array_size(messages) || ir_fail(err, "there are no messages")) &&
        parse(prompt->tools_json, "the tools", JSON_ARRAY, &tools, err) &&
        parse(prompt->variables_json, "the template's variables", JSON_OBJECT, &variables, err) &&
        chat_layout_tokenize(
            m->layout, &(struct chat_conversation){messages, tools, variables, true}, out, err);
    json_decref(messages);
    json_decref(tools);
    json_decref(variables);
    return ok;
}

static bool encode_text(struct anelm_model *m, const struct anelm_prompt *prompt,
                        struct token_list *out, struct ir_error *err)
{
    size_t length = prompt->text_bytes ? prompt->text_bytes : strlen(prompt->text);
    return tokenizer_encode(m->tokenizer, prompt->text, length,
                            prompt->no_special ? TOKENS_BARE : TOKENS_FRAMED, out, err);
}

bool lm_check_tokens(const struct anelm_model *model, const char *source, const int32_t *tokens,
                     size_t count, struct ir_error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (tokens[i] < 0 || tokens[i] >= model->model.vocabulary)
            return ir_fail(err, "%s the id %" PRId32 ", but the model has only %" PRId64 " tokens",
                           source, tokens[i], model->model.vocabulary);
    }
    return true;
}

bool lm_encode_prompt(struct anelm_model *model, const struct anelm_prompt *prompt,
                      struct token_list *out, struct ir_error *err)
{
    if (!!prompt->text + !!prompt->tokens + !!prompt->messages + !!prompt->messages_json != 1)
        return ir_fail(err, "a prompt needs one of text, tokens, messages and messages_json");
    if (!lm_is_conversation(prompt) && (prompt->tools_json || prompt->variables_json))
        return ir_fail(err, "tools and template variables need messages");
    if (prompt->tokens)
        return lm_check_tokens(model, "the prompt has", prompt->tokens, prompt->token_count, err) &&
               (token_list_append(out, prompt->tokens, prompt->token_count) || ir_fail_memory(err));
    return (prompt->text ? encode_text(model, prompt, out, err)
                         : encode_conversation(model, prompt, out, err)) &&
           lm_check_tokens(model, "tokenizer.json gives", out->items, out->count, err);
}

enum anelm_status anelm_tokenize(struct anelm_model *model, const struct anelm_prompt *prompt,
                                 const int32_t **out_tokens, size_t *out_count,
                                 struct anelm_error *err)
{
    if (!model || !prompt || !out_tokens || !out_count)
        return lm_report_null(__func__, "model, prompt, out_tokens and out_count", err);
    if (!lm_enter(model, false, err))
        return ANELM_INVALID;
    struct ir_error cause;
    struct token_list tokens = {0}; /* The prompt may point into the last result. */
    bool ok = lm_encode_prompt(model, prompt, &tokens, &cause);
    free(model->tokenized.items);
    model->tokenized = tokens;
    *out_tokens = ok ? tokens.items : NULL;
    *out_count = ok ? tokens.count : 0;
    return lm_leave(model, ok ? ANELM_OK : ANELM_INVALID, &cause, err);
}

enum anelm_status anelm_detokenize(struct anelm_model *model, const int32_t *tokens, size_t count,
                                   const char **out_text, size_t *out_bytes,
                                   struct anelm_error *err)
{
    if (!model || (!tokens && count) || !out_text)
        return lm_report_null(__func__, "model, tokens and out_text", err);
    if (!lm_enter(model, false, err))
        return ANELM_INVALID;
    struct ir_error cause = {"out of memory"};
    if (!lm_check_tokens(model, "the list has", tokens, count, &cause))
        return lm_leave(model, ANELM_INVALID, &cause, err);
    struct ir_text *text = &model->detokenized;
    struct token_decoder decoder = {.tokenizer = model->tokenizer};
    ir_text_fini(text);
    for (size_t i = 0; i < count; i++)
        token_decoder_put(&decoder, tokens[i], text);
    token_decoder_flush(&decoder, text);
    *out_text = ir_text_string(text);
    if (out_bytes)
        *out_bytes = text->length;
    return lm_leave(model, text->failed ? ANELM_FAILED : ANELM_OK, &cause, err);
}
