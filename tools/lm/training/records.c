/* JSONL: records of {"text"}, which run together, and of {"prompt", "completion"}, which each get a
 * window. A record may span lines, and the records may stand in one JSON array. */
#include "ir/format/json.h"
#include "tools/lm/training/data.h"

#include <inttypes.h>
#include <stdlib.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Records that did not fit. */
struct tally {
    size_t count, first_line;
};

struct reader {
    struct data *data;
    const struct data_options *options;
    const char *at, *end;
    size_t line;
    struct token_list stream, prompt, example;
    struct ir_text joined;
    struct tally cut, dropped;
    struct ir_error *err;
};

static void count(struct tally *tally, size_t line)
{
    if (!tally->count++)
        tally->first_line = line;
}

static bool append(struct token_list *to, const struct token_list *from, size_t limit,
                   struct ir_error *err)
{
    for (size_t i = 0; i < from->count && i < limit; i++) {
        if (!ir_vec_push(to, from->items[i]))
            return ir_fail_memory(err);
    }
    return true;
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
    if (!encode(r, prompt, TOKENS_FRAMED, &r->prompt) ||
        !data_encode(r->options, ir_text_string(&r->joined), r->joined.length, TOKENS_FRAMED,
                     &r->example, r->err))
        return false;
    if (starts_with(&r->example, &r->prompt))
        return true;
    r->example.count = 0;
    return append(&r->example, &r->prompt, SIZE_MAX, r->err) &&
           encode(r, completion, TOKENS_BARE, &r->example);
}

static bool add_example(struct reader *r, const json_t *prompt, const json_t *completion)
{
    if (!encode_example(r, prompt, completion) || !close_record(r, &r->example))
        return false;
    size_t full = (size_t)r->options->sequence_length + 1;
    size_t length = r->example.count < full ? r->example.count : full;
    size_t first_target = r->options->train_prompts || !r->prompt.count ? 1 : r->prompt.count;
    if (first_target >= length) {
        count(&r->dropped, r->line);
        return true;
    }
    if (length < r->example.count)
        count(&r->cut, r->line);
    struct data_window window = {r->data->tokens.count, (int32_t)length, (int32_t)first_target};
    r->data->has_examples = true;
    return (ir_vec_push(&r->data->windows, window) || ir_fail_memory(r->err)) &&
           append(&r->data->tokens, &r->example, length, r->err);
}

/* A null is no member: tables with mixed rows are saved with nulls in the gaps. */
static const json_t *member(const json_t *record, const char *key)
{
    const json_t *value = json_object_get(record, key);
    return json_is_null(value) ? NULL : value;
}

static bool require_string(const json_t *value, const char *key, struct ir_error *err)
{
    return json_is_string(value) ||
           ir_fail(err, "\"%s\" %s", key, value ? "must be a string" : "is missing");
}

static bool reject_record(json_t *record, struct ir_error *err)
{
    struct ir_text keys = {0};
    for (void *at = json_object_iter(record); at; at = json_object_iter_next(record, at)) {
        ir_text_puts(&keys, keys.length ? ", " : "");
        ir_json_append(&keys, json_string(json_object_iter_key(at)));
    }
    ir_error_set(err, "expected an object with \"text\", or with \"prompt\" and \"completion\"%s%s",
                 keys.length ? "; this one has " : "", ir_text_string(&keys));
    ir_text_fini(&keys);
    return false;
}

static bool add_record(struct reader *r, json_t *record)
{
    const json_t *text = member(record, "text"), *prompt = member(record, "prompt");
    const json_t *completion = member(record, "completion");
    if (completion || (prompt && !text))
        return require_string(prompt, "prompt", r->err) &&
               require_string(completion, "completion", r->err) &&
               add_example(r, prompt, completion);
    if (!text)
        return reject_record(record, r->err);
    if (!require_string(text, "text", r->err))
        return false;
    return !json_string_length(text) ||
           (encode(r, text, TOKENS_FRAMED, &r->stream) && close_record(r, &r->stream));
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

static void describe(const struct reader *r, struct tally tally, const char *fate,
                     struct ir_error *out)
{
    ir_error_set(out, "%s:%zu: this record and %zu more %s --seq %" PRId64, r->data->path,
                 tally.first_line, tally.count - 1, fate, r->options->sequence_length);
}

static bool report_misfits(const struct reader *r)
{
    struct ir_error message;
    if (r->dropped.count) {
        describe(r, r->dropped, "are left out: no token of the completion lies within", &message);
        if (!r->data->has_examples && !r->stream.count)
            return ir_fail(r->err, "%s", message.message);
        r->options->warn(r->options->user, message.message);
    }
    if (r->cut.count) {
        describe(r, r->cut, "are cut short to fit", &message);
        r->options->warn(r->options->user, message.message);
    }
    return true;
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
    bool ok = (!respelt.failed || ir_fail_memory(err)) && read_records(&r) && report_misfits(&r);
    *out_stream_start = data->tokens.count;
    ok = ok && append(&data->tokens, &r.stream, SIZE_MAX, err);
    free(r.stream.items);
    free(r.prompt.items);
    free(r.example.items);
    ir_text_fini(&r.joined);
    ir_text_fini(&respelt);
    return ok;
}
