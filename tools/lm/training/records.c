/* JSONL: records of {"text"}, which run together, and examples, which each get a window. An example
 * is a prompt with its completion, or a conversation. A record may span lines, and the records may
 * stand in one JSON array. */
#include "tools/lm/chat/turns.h"
#include "tools/lm/training/dialects.h"
#include "tools/lm/training/examples.h"

#include <stdlib.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define PAIRS "prompts and completions"

struct reader {
    struct data *data;
    const struct data_options *options;
    const char *at, *end;
    size_t line;
    struct token_list stream, prompt, example;
    struct ir_text joined;
    struct examples examples;
    struct chat_layout *layout;   /* NULL until a conversation needs it. */
    IR_VEC(const char *) formats; /* Those that the records have had. */
    bool has_pairs;               /* That skip the chat template. */
    bool hides_conversations;     /* A record was read as its text, and has one too. */
    struct ir_error *err;
};

static bool note_format(struct reader *r, const char *format)
{
    for (size_t i = 0; i < r->formats.count; i++) {
        if (strcmp(r->formats.items[i], format) == 0)
            return true;
    }
    return ir_vec_push(&r->formats, format) || ir_fail_memory(r->err);
}

static bool close_record(const struct reader *r, struct token_list *tokens)
{
    int32_t end_id = r->options->end_id;
    if (end_id < 0 || (tokens->count && tokens->items[tokens->count - 1] == end_id))
        return true;
    return ir_vec_push(tokens, end_id) || ir_fail_memory(r->err);
}

static bool encode(const struct reader *r, const json_t *string, enum token_framing framing,
                   struct token_list *out)
{
    return data_encode(r->options, json_string_value(string), json_string_length(string), framing,
                       out, r->err);
}

static bool starts_with(const struct token_list *list, const struct token_list *prefix)
{
    return prefix->count == 0 ||
           (list->count >= prefix->count &&
            memcmp(list->items, prefix->items, prefix->count * sizeof(int32_t)) == 0);
}

/* The prompt keeps the ids that it has alone, since those are what the model will be given. The
 * completion is tokenized along with it, unless a token would then span the two. */
static bool encode_example(struct reader *r, const json_t *prompt, const json_t *completion)
{
    r->prompt.count = r->example.count = r->joined.length = 0;
    ir_text_append(&r->joined, json_string_value(prompt), json_string_length(prompt));
    ir_text_append(&r->joined, json_string_value(completion), json_string_length(completion));
    if (r->joined.failed)
        return ir_fail_memory(r->err);
    if (!encode(r, prompt, r->options->framing, &r->prompt) ||
        !data_encode(r->options, ir_text_string(&r->joined), r->joined.length, r->options->framing,
                     &r->example, r->err))
        return false;
    if (starts_with(&r->example, &r->prompt))
        return true;
    r->example.count = 0;
    return (token_list_append(&r->example, r->prompt.items, r->prompt.count) ||
            ir_fail_memory(r->err)) &&
           encode(r, completion, TOKENS_BARE, &r->example);
}

static void note_start(struct reader *r, const struct token_list *tokens, size_t first)
{
    r->data->doubles_start |= r->options->framing == TOKENS_FRAMED && first < tokens->count &&
                              tokenizer_doubles_start(r->options->tokenizer, tokens->items + first,
                                                      tokens->count - first);
}

static bool add_pair(struct reader *r, const json_t *record)
{
    if (!record_require_string(record, "prompt", r->err) ||
        !record_require_string(record, "completion", r->err) ||
        !encode_example(r, record_member(record, "prompt"), record_member(record, "completion")) ||
        !close_record(r, &r->example))
        return false;
    note_start(r, &r->example, 0);
    r->has_pairs = true;
    bool ok = examples_start(&r->examples, r->line);
    for (size_t i = 0; ok && i < r->example.count; i++)
        ok = examples_add_token(&r->examples, r->example.items[i],
                                r->options->train_prompts || i >= r->prompt.count);
    return ok ? note_format(r, PAIRS) : ir_fail_memory(r->err);
}

static bool add_text(struct reader *r, const json_t *record)
{
    const json_t *text = record_member(record, "text");
    size_t first = r->stream.count;
    r->hides_conversations |= record_member(record, "messages") ||
                              record_member(record, "conversations") ||
                              record_member(record, "instruction");
    if (!record_require_string(record, "text", r->err) || !note_format(r, "texts") ||
        (json_string_length(text) &&
         (!encode(r, text, r->options->framing, &r->stream) || !close_record(r, &r->stream))))
        return false;
    note_start(r, &r->stream, first);
    return true;
}

static bool take_turns(void *user, const int32_t *tokens, const bool *counted, size_t count)
{
    struct reader *r = user;
    if (!data_check_ids(r->options, tokens, count, r->err))
        return false;
    bool ok = examples_start(&r->examples, r->line);
    for (size_t i = 0; ok && i < count; i++)
        ok = examples_add_token(&r->examples, tokens[i], r->options->train_prompts || counted[i]);
    return ok || ir_fail_memory(r->err);
}

/* A record's own variables win over the run's. */
static bool add_conversation(struct reader *r, struct recorded_conversation *recorded)
{
    const struct data_options *options = r->options;
    if (!r->layout && !(r->layout = chat_layout_open(options->chat_template, options->conventions,
                                                     options->tokenizer, r->err)))
        return false;
    if (recorded->variables && options->variables &&
        json_object_update_missing(recorded->variables, options->variables) != 0)
        return ir_fail_memory(r->err);
    const struct chat_conversation conversation = {
        .messages = recorded->messages,
        .tools = recorded->tools,
        .variables = recorded->variables ? recorded->variables : options->variables};
    r->data->has_conversations = true;
    return note_format(r, recorded->dialect) &&
           chat_make_examples(r->layout, &conversation, recorded->first_counted, options->end_id,
                              take_turns, r, r->err);
}

static bool reject_record(json_t *record, struct ir_error *err)
{
    struct ir_text keys = {0};
    for (void *at = json_object_iter(record); at; at = json_object_iter_next(record, at)) {
        ir_text_puts(&keys, keys.length ? ", " : "");
        ir_json_append(&keys, json_string(json_object_iter_key(at)));
    }
    ir_error_set(
        err,
        "expected an object with \"text\", \"messages\", \"conversations\", \"instruction\" "
        "and \"output\", or \"prompt\" and \"completion\"%s%s",
        keys.length ? "; this one has " : "", ir_text_string(&keys));
    ir_text_fini(&keys);
    return false;
}

/* Of a record that has a conversation and also a text made from it, --chat takes the first. */
static bool add_record(struct reader *r, json_t *record)
{
    const json_t *text = record_member(record, "text");
    if (!r->options->chat && json_is_string(record_member(record, "completion")))
        return add_pair(r, record);
    if (!r->options->chat && text && !record_member(record, "completion"))
        return add_text(r, record);
    struct recorded_conversation conversation;
    bool ok = record_read_conversation(record, &conversation, r->err) &&
              (conversation.dialect ? add_conversation(r, &conversation)
               : text               ? add_text(r, record)
                                    : reject_record(record, r->err));
    recorded_conversation_fini(&conversation);
    return ok;
}

static void advance(struct reader *r, size_t size_bytes)
{
    for (const char *stop = r->at + size_bytes; r->at < stop; r->at++)
        r->line += r->at[0] == '\n' || (r->at[0] == '\r' && r->at[1] != '\n');
}

/* Files that were joined with cat keep their byte order marks. */
static void skip(struct reader *r, const char *separators)
{
    advance(r, strspn(r->at, separators));
    while (strncmp(r->at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
        r->at += strlen(BYTE_ORDER_MARK);
        advance(r, strspn(r->at, separators));
    }
}

static bool read_record(struct reader *r)
{
    const size_t flags = JSON_DISABLE_EOF_CHECK | JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_error_t error;
    json_t *record = json_loadb(r->at, (size_t)(r->end - r->at), flags, &error);
    bool ok = record ? add_record(r, record) : ir_fail(r->err, "invalid JSON: %s", error.text);
    json_decref(record);
    if (!ok)
        return ir_fail_in(r->err, "%s:%zu", r->data->path, r->line);
    advance(r, (size_t)error.position);
    return true;
}

static bool read_records(struct reader *r)
{
    skip(r, " \t\r\n");
    bool in_array = *r->at == '[';
    r->at += in_array;
    for (;;) {
        skip(r, " \t\r\n,");
        if (r->at == r->end)
            return !in_array ||
                   ir_fail(r->err, "%s:%zu: the array has no closing ']'", r->data->path, r->line);
        if (in_array && *r->at == ']') {
            in_array = false;
            r->at++;
        } else if (!read_record(r)) {
            return false;
        }
    }
}

static void announce(const struct reader *r)
{
    const struct data_options *options = r->options;
    struct ir_text text = {0};
    ir_text_puts(&text, "JSON records");
    for (size_t i = 0; i < r->formats.count; i++)
        ir_text_printf(&text, "%s%s", i ? "; " : " of ", r->formats.items[i]);
    const char *own = options->conventions->chat_template;
    if (r->layout && r->layout->source == own)
        ir_text_puts(&text, ", in the model's chat template");
    else if (r->layout)
        ir_text_printf(&text, ", in the %s template",
                       options->chat_template ? options->chat_template : "plain");
    data_announce(options, ir_text_string(&text));
    ir_text_fini(&text);

    if (r->has_pairs && own && options->announce)
        options->warn(options->user,
                      "these " PAIRS " skip the model's chat template, so a chat will "
                      "not ask as they do; add --chat to apply it");
    if (r->hides_conversations && options->announce)
        options->warn(options->user, "these records hold conversations, but their \"text\" is what "
                                     "is read; add --chat to tune on the conversations");
}

bool data_read_records(struct data *data, const char *text, size_t length,
                       const struct data_options *options, size_t *out_stream_start,
                       struct ir_error *err)
{
    struct ir_text respelt = {0};
    if (ir_json_respell_python(text, length, &respelt)) {
        text = ir_text_string(&respelt);
        length = respelt.length;
    }
    struct reader r = {
        .data = data, .options = options, .at = text, .end = text + length, .line = 1, .err = err};
    bool ok = (!respelt.failed || ir_fail_memory(err)) && read_records(&r);
    if (ok)
        announce(&r);
    ok = ok && examples_fit(&r.examples, data, options, r.stream.count > 0, err);
    *out_stream_start = data->tokens.count;
    ok = ok &&
         (token_list_append(&data->tokens, r.stream.items, r.stream.count) || ir_fail_memory(err));
    free(r.stream.items);
    free(r.prompt.items);
    free(r.example.items);
    free(r.formats.items);
    examples_fini(&r.examples);
    chat_layout_close(r.layout);
    ir_text_fini(&r.joined);
    ir_text_fini(&respelt);
    return ok;
}
