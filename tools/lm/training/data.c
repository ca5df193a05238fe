#include "tools/lm/training/data.h"

#include "tools/lm/tokenizer/utf8.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

enum data_format data_format_of(const char *path, enum data_format asked)
{
    static const struct {
        const char *suffix;
        enum data_format format;
    } suffixes[] = {
        {".jsonl", DATA_JSONL}, {".ndjson", DATA_JSONL}, {".json", DATA_JSONL}, {".bin", DATA_BIN}};
    if (asked != DATA_BY_SUFFIX)
        return asked;
    const char *suffix = strrchr(ir_path_name(path), '.');
    for (size_t i = 0; suffix && i < IR_COUNT_OF(suffixes); i++) {
        if (strcasecmp(suffix, suffixes[i].suffix) == 0)
            return suffixes[i].format;
    }
    return DATA_TEXT;
}

void data_announce(const struct data_options *options, const char *format)
{
    if (options->announce)
        options->announce(options->user, format);
}

bool data_check_ids(const struct data_options *options, const int32_t *ids, size_t count,
                    struct ir_error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (ids[i] >= options->vocabulary)
            return ir_fail(err,
                           "the tokenizer gives id %d, but the model's vocabulary has %" PRId64
                           " ids; set vocab_size to %d, or use the model's own tokenizer",
                           ids[i], options->vocabulary, tokenizer_size(options->tokenizer));
    }
    return true;
}

bool data_encode(const struct data_options *options, const char *text, size_t length,
                 enum token_framing framing, struct token_list *out, struct ir_error *err)
{
    size_t first = out->count;
    return tokenizer_encode(options->tokenizer, text, length, framing, out, err) &&
           (out->count == first ||
            data_check_ids(options, out->items + first, out->count - first, err));
}

static bool starts_as_records(const char *text)
{
    text += strspn(text, "[ \t\r\n");
    json_error_t error;
    json_t *first =
        *text == '{'
            ? json_loads(text, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL,
                         &error)
            : NULL;
    bool found = json_object_size(first) > 0;
    json_decref(first);
    return found;
}

/* By its name, or by a first line of column names such as "question,answer". */
static bool is_table(const char *path, const char *text)
{
    static const char *const columns[] = {"prompt",      "completion", "question", "answer",
                                          "instruction", "output",     "response", "text"};
    const char *suffix = strrchr(ir_path_name(path), '.');
    if (suffix && (strcasecmp(suffix, ".csv") == 0 || strcasecmp(suffix, ".tsv") == 0))
        return true;
    size_t length = strcspn(text, "\n ");
    bool has_columns = text[length] == '\n' && strcspn(text, ",;\t") < length;
    for (size_t at = 0; has_columns && at < length; at++) {
        size_t size = strcspn(text + at, ",;\t\"\n");
        for (size_t i = 0; i < IR_COUNT_OF(columns); i++) {
            if (size == strlen(columns[i]) && strncasecmp(text + at, columns[i], size) == 0)
                return true;
        }
        at += size;
    }
    return false;
}

/* Read as running text, these would teach the model their commas and braces. */
static bool check_is_prose(const char *path, const char *text, struct ir_error *err)
{
    if (starts_as_records(text))
        return ir_fail(err, "this is JSON lines; add --data-format jsonl to read its records, or "
                            "--data-format text to train on it as it stands");
    return !is_table(path, text) ||
           ir_fail(err,
                   "this is a CSV or TSV table; convert its rows to JSON lines of \"prompt\" "
                   "and \"completion\", or add --data-format text to train on it as it stands");
}

static bool read_prose(struct data *data, const char *text, size_t length,
                       const struct data_options *options, struct ir_error *err)
{
    bool is_chosen = options->format == DATA_TEXT || options->takes_any_text;
    if (!is_chosen && !check_is_prose(data->path, text, err))
        return false;
    data_announce(options, "running text");
    if (length && !data_encode(options, text, length, options->framing, &data->tokens, err))
        return false;
    data->doubles_start =
        options->framing == TOKENS_FRAMED &&
        tokenizer_doubles_start(options->tokenizer, data->tokens.items, data->tokens.count);
    return true;
}

/* So that a text trains alike however its editor ends lines: CRLF becomes LF, and the last line's
 * ending is dropped. */
static void unify_line_ends(struct ir_text *text)
{
    size_t kept = 0;
    for (size_t i = 0; i < text->length; i++) {
        if (text->bytes[i] != '\r' || i + 1 == text->length || text->bytes[i + 1] != '\n')
            text->bytes[kept++] = text->bytes[i];
    }
    text->length = kept - (kept && text->bytes[kept - 1] == '\n');
}

static bool read_text(struct data *data, const struct data_options *options,
                      size_t *out_stream_start, struct ir_error *err)
{
    struct ir_text text = {0};
    bool ok = utf8_read_file(data->path, &text, err);
    unify_line_ends(&text);
    const char *bytes = ir_text_string(&text);
    if (ok && data_format_of(data->path, options->format) == DATA_JSONL)
        ok = data_read_records(data, bytes, text.length, options, out_stream_start, err);
    else if (ok)
        ok = read_prose(data, bytes, text.length, options, err) ||
             ir_fail_in(err, "%s", strcmp(data->path, "-") == 0 ? "<stdin>" : data->path);
    if (ok && data->doubles_start)
        options->warn(options->user, TOKENIZER_DOUBLE_START);
    ir_text_fini(&text);
    data->token_count = data->tokens.count;
    return ok;
}

/* Ids of 32 bits pass every check when they are read as 16, and train a model on nonsense. */
static void warn_if_wide(const struct data *data, const struct data_options *options)
{
    enum { ENOUGH_TO_TELL = 32 };
    bool has_low_half = false;
    for (size_t i = 0; i + 1 < data->token_count; i += 2) {
        if (data_token(data, i + 1) != 0)
            return;
        has_low_half |= data_token(data, i) != 0;
    }
    if (!has_low_half || data->token_count < ENOUGH_TO_TELL)
        return;
    struct ir_error warning;
    ir_error_set(&warning, "%s: every second id is 0; if these are wider ids, save them as uint16",
                 data->path);
    options->warn(options->user, warning.message);
}

static bool read_ids(struct data *data, const struct data_options *options, struct ir_error *err)
{
    if (!ir_file_map(&data->ids, data->path, err))
        return false;
    struct stat status;
    data->ids_inode = stat(data->path, &status) == 0 ? status.st_ino : 0;
    if (data->ids.size_bytes % sizeof(uint16_t))
        return ir_fail(err, "%s: %zu bytes is an odd size, but each id takes two", data->path,
                       data->ids.size_bytes);
    data->token_count = data->ids.size_bytes / sizeof(uint16_t);
    for (size_t i = 0; i < data->token_count; i++) {
        if (data_token(data, i) >= options->vocabulary)
            return ir_fail(err,
                           "%s: token %zu (byte %zu) has id %d, but the model's vocabulary has "
                           "%" PRId64 " ids, from 0 to %" PRId64,
                           data->path, i, i * sizeof(uint16_t), data_token(data, i),
                           options->vocabulary, options->vocabulary - 1);
    }
    data_announce(options, "ids of 16 bits");
    warn_if_wide(data, options);
    return true;
}

/* Neighbours share a token, so that each is a target once. What is left at the end makes a short
 * window only beside examples, which are short too. */
static bool cut_stream(struct data *data, size_t start, struct ir_error *err)
{
    size_t full = (size_t)data->sequence_length + 1, least = data->has_examples ? 2 : full;
    for (; start + least <= data->token_count; start += full - 1) {
        size_t left = data->token_count - start;
        struct data_window window = {start, (int32_t)(left < full ? left : full), 1};
        if (!ir_vec_push(&data->windows, window))
            return ir_fail_memory(err);
    }
    if (data->windows.count)
        return true;
    return ir_fail(err, "%s: too little data: %zu token%s, but one window of --seq %zu needs %zu",
                   data->path, data->token_count, data->token_count == 1 ? "" : "s", full - 1,
                   full);
}

static bool take_digest(struct data *data, struct ir_error *err)
{
    struct ir_digester *digester = ir_digester_create();
    if (!digester)
        return ir_fail_memory(err);
    if (data->ids.bytes)
        ir_digester_add(digester, data->ids.bytes, data->ids.size_bytes);
    else
        ir_digester_add(digester, data->tokens.items, data->tokens.count * sizeof(int32_t));
    for (size_t i = 0; i < data->windows.count; i++) {
        const int32_t shape[] = {data->windows.items[i].length,
                                 data->windows.items[i].first_target};
        ir_digester_add(digester, shape, sizeof shape);
    }
    if (data->has_conversations)
        ir_digester_add(digester, data->counted.items, data->counted.count * sizeof(bool));
    data->digest = ir_digester_result(digester);
    ir_digester_destroy(digester);
    return true;
}

bool data_load(struct data *out, const char *path, const struct data_options *options,
               struct ir_error *err)
{
    *out = (struct data){.path = path, .sequence_length = options->sequence_length};
    size_t stream_start = 0;
    bool ok = data_format_of(path, options->format) == DATA_BIN
                  ? read_ids(out, options, err)
                  : read_text(out, options, &stream_start, err);
    return ok && cut_stream(out, stream_start, err) && take_digest(out, err);
}

bool data_check_intact(const struct data *data, struct ir_error *err)
{
    struct stat now;
    bool is_cut = data->ids.mapped && stat(data->path, &now) == 0 &&
                  now.st_ino == data->ids_inode && (size_t)now.st_size < data->ids.size_bytes;
    return !is_cut || ir_fail(err, "%s: the file was cut short while it was in use", data->path);
}

void data_fini(struct data *data)
{
    free(data->tokens.items);
    free(data->windows.items);
    free(data->counted.items);
    ir_file_close(&data->ids);
    *data = (struct data){0};
}
