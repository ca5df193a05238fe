/* Tokens to text. A chain of decoders may look at the whole text, so we accept the chains that can
 * be followed one token at a time, which are those that language models use. */
#include "tools/lm/tokenizer/component.h"
#include "tools/lm/tokenizer/parts.h"
#include "tools/lm/tokenizer/utf8.h"

#include <stdlib.h>

/* Reading the chain */

struct reader {
    struct decoding *decoding;
    struct ir_arena *arena;
    bool fused; /* The tokens have become one text. */
};

static bool read_byte_level(void *user, const json_t *json, struct ir_error *err)
{
    struct reader *reader = user;
    (void)json;
    if (reader->fused || reader->decoding->mark || reader->decoding->byte_fallback)
        return ir_fail(err, "it is implemented only as the first decoder");
    reader->decoding->byte_level = reader->fused = true;
    return true;
}

static bool read_byte_fallback(void *user, const json_t *json, struct ir_error *err)
{
    struct reader *reader = user;
    (void)json;
    reader->decoding->byte_fallback = true;
    return !reader->fused || ir_fail(err, "it is implemented only before Fuse");
}

static bool read_fuse(void *user, const json_t *json, struct ir_error *err)
{
    (void)json, (void)err;
    ((struct reader *)user)->fused = true;
    return true;
}

static bool set_mark(struct reader *reader, const char *mark, struct ir_error *err)
{
    if (!mark || !*mark || reader->decoding->mark || reader->fused)
        return ir_fail(err, "it is implemented only once, for a string, and before Fuse");
    reader->decoding->mark = ir_arena_strdup(reader->arena, mark);
    return reader->decoding->mark || ir_fail_memory(err);
}

static bool has_space_as_content(const json_t *json, struct ir_error *err)
{
    const char *content;
    return ir_json_string(json, "content", &content, err) &&
           (strcmp(content, " ") == 0 ||
            ir_fail(err, "a 'content' other than a space is not implemented"));
}

static bool read_replace(void *reader, const json_t *json, struct ir_error *err)
{
    const json_t *string = json_object_get(json_object_get(json, "pattern"), "String");
    return has_space_as_content(json, err) && set_mark(reader, json_string_value(string), err);
}

static bool read_metaspace(void *user, const json_t *json, struct ir_error *err)
{
    struct reader *reader = user;
    const char *mark;
    int scheme;
    if (!ir_json_string(json, "replacement", &mark, err) ||
        !component_prepend_scheme(json, &scheme, err))
        return false;
    reader->decoding->drops_first_marks = scheme != PREPEND_NEVER;
    return set_mark(reader, mark, err);
}

static bool read_strip(void *user, const json_t *json, struct ir_error *err)
{
    struct reader *reader = user;
    int64_t start, stop;
    if (!has_space_as_content(json, err) || !ir_json_int(json, "start", 0, 1, &start, err) ||
        !ir_json_int(json, "stop", 0, 0, &stop, err))
        return false;
    reader->decoding->drops_first_space = start == 1;
    return reader->fused || ir_fail(err, "it is implemented only after Fuse");
}

bool decoding_read(struct tokenizer *tokenizer, const json_t *json, struct ir_error *err)
{
    static const struct component_type types[] = {
        {"ByteLevel", read_byte_level},
        {"ByteFallback", read_byte_fallback},
        {"Fuse", read_fuse},
        {"Metaspace", read_metaspace},
        {"Replace", read_replace},
        {"Strip", read_strip},
        {0},
    };
    tokenizer->decoding.spaced = !json_is_object(json);
    struct reader reader = {.decoding = &tokenizer->decoding, .arena = &tokenizer->arena};
    return component_read(json, "decoders", types, &reader, err);
}

/* Decoding */

void token_decoder_flush(struct token_decoder *decoder, struct ir_text *out)
{
    /* Byte fallback counts the bytes that it cannot use, and byte level the characters. */
    bool each_byte = decoder->tokenizer->decoding.byte_fallback;
    for (size_t i = 0; i < decoder->held_count && (each_byte || i == 0); i++)
        ir_text_puts(out, UTF8_REPLACEMENT);
    decoder->held_count = 0;
}

static void put_byte(struct token_decoder *decoder, char byte, struct ir_text *out)
{
    bool dropped =
        byte == ' ' && !decoder->started && decoder->tokenizer->decoding.drops_first_space;
    decoder->started = true;
    if (dropped)
        return;
    if (decoder->raw) {
        ir_text_putc(out, byte);
        return;
    }
    char *held = decoder->held;
    held[decoder->held_count] = byte;
    if (utf8_valid_prefix(held, decoder->held_count + 1) <= decoder->held_count) {
        token_decoder_flush(decoder, out);
        held[0] = byte;
        if (!utf8_valid_prefix(held, 1)) {
            ir_text_puts(out, UTF8_REPLACEMENT);
            return;
        }
    }
    if (++decoder->held_count == utf8_size(held[0])) {
        ir_text_append(out, held, decoder->held_count);
        decoder->held_count = 0;
    }
}

/* Added tokens need not be spelt in bytes. */
static bool is_spelt_in_bytes(const char *text)
{
    while (*text && byte_level_byte(utf8_code_point(text)) >= 0)
        text += utf8_size(*text);
    return !*text;
}

static bool is_byte_token(const struct bpe_token *token)
{
    return token->length == strlen("<0x41>") && strncmp(token->text, "<0x", 3) == 0 &&
           strspn(token->text + 3, "0123456789ABCDEFabcdef") == 2 && token->text[5] == '>';
}

static void put_plain(struct token_decoder *decoder, const char *text, struct ir_text *out)
{
    const struct decoding *decoding = &decoder->tokenizer->decoding;
    bool drops_marks = decoding->drops_first_marks && !decoder->started;
    size_t mark_length = decoding->mark ? strlen(decoding->mark) : 0;
    while (*text) {
        bool is_mark = mark_length && strncmp(text, decoding->mark, mark_length) == 0;
        if (!is_mark || !drops_marks)
            put_byte(decoder, is_mark ? ' ' : *text, out);
        text += is_mark ? mark_length : 1;
    }
}

void token_decoder_put(struct token_decoder *decoder, int32_t id, struct ir_text *out)
{
    const struct decoding *decoding = &decoder->tokenizer->decoding;
    if (id < 0 || id >= tokenizer_size(decoder->tokenizer))
        return;
    const struct bpe_token *token = &decoder->tokenizer->bpe.tokens[id];
    if (!token->text || (token->special && decoder->skip_special))
        return;
    if (decoding->spaced && decoder->started)
        put_byte(decoder, ' ', out);
    if (decoding->byte_fallback && is_byte_token(token)) {
        put_byte(decoder, (char)strtol(token->text + 3, NULL, 16), out);
    } else if (decoding->byte_level && is_spelt_in_bytes(token->text)) {
        for (const char *at = token->text; *at; at += utf8_size(*at))
            put_byte(decoder, (char)byte_level_byte(utf8_code_point(at)), out);
    } else {
        put_plain(decoder, token->text, out);
    }
    decoder->started = true;
}

void tokenizer_spell(const struct tokenizer *tokenizer, int32_t id, struct ir_text *out)
{
    struct token_decoder decoder = {.tokenizer = tokenizer, .started = true, .raw = true};
    token_decoder_put(&decoder, id, out);
}
