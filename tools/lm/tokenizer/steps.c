#include "tools/lm/tokenizer/steps.h"

#include "tools/lm/tokenizer/utf8.h"

#include <stdlib.h>
#include <utf8proc.h>

/* Bytes that print in Latin-1 stand for themselves. The others, which are 0 to 32, 127 to 160 and
 * 173, take the characters from 256 on. */
static int32_t byte_level_character(unsigned char byte)
{
    if (byte <= 32)
        return 256 + byte;
    if (byte >= 127 && byte <= 160)
        return 289 + byte - 127;
    return byte == 173 ? 323 : byte;
}

int byte_level_byte(int32_t character)
{
    int byte = character < 256    ? character
               : character < 289  ? character - 256
               : character == 323 ? 173
                                  : character - 289 + 127;
    return byte < 256 && byte_level_character((unsigned char)byte) == character ? byte : -1;
}

static void normalize(struct piece piece, int options, struct ir_text *out)
{
    utf8proc_uint8_t *result = NULL;
    utf8proc_ssize_t length =
        utf8proc_map((const utf8proc_uint8_t *)piece.text, (utf8proc_ssize_t)piece.length, &result,
                     (utf8proc_option_t)options);
    if (length < 0)
        out->failed = true;
    else
        ir_text_append(out, (const char *)result, (size_t)length);
    free(result);
}

static void lowercase(struct piece piece, struct ir_text *out)
{
    for (size_t at = 0; at < piece.length; at += utf8_size(piece.text[at])) {
        int32_t c = utf8_code_point(piece.text + at);
        utf8_append(out, utf8proc_tolower(c));
        if (c == 0x130) /* The one capital whose lower case is two characters. */
            utf8_append(out, 0x307);
    }
}

static void replace(const struct step *step, struct piece piece, struct ir_text *out)
{
    struct pattern_scan scan = {
        .pattern = step->pattern, .text = piece.text, .length = piece.length};
    while (pattern_next(&scan)) {
        if (scan.matched)
            ir_text_puts(out, step->text);
        else
            ir_text_append(out, piece.text + scan.begin, scan.end - scan.begin);
    }
    out->failed |= scan.failed;
}

static bool wants_prefix(const struct step *step, struct piece piece)
{
    size_t length = strlen(step->text);
    bool has_it = piece.length >= length && memcmp(piece.text, step->text, length) == 0;
    return step->kind == STEP_PREPEND ||
           (!has_it && (step->kind == STEP_ENSURE_PREFIX || piece.first));
}

/* The result is a part of the piece, or lies in the step. */
static struct piece rewrite(struct step *step, struct piece piece)
{
    struct ir_text *out = &step->result;
    out->length = 0;
    switch (step->kind) {
    case STEP_UNICODE:
        normalize(piece, step->options, out);
        break;
    case STEP_LOWERCASE:
        lowercase(piece, out);
        break;
    case STEP_STRIP_LEFT:
        return piece_slice(piece, utf8_leading_space(piece.text, piece.length), piece.length);
    case STEP_STRIP_RIGHT:
        return piece_slice(piece, 0, piece.length - utf8_trailing_space(piece.text, piece.length));
    case STEP_REPLACE:
        replace(step, piece, out);
        break;
    case STEP_PREPEND:
    case STEP_ENSURE_PREFIX:
    case STEP_ENSURE_FIRST:
        if (!wants_prefix(step, piece))
            return piece;
        ir_text_puts(out, step->text);
        ir_text_append(out, piece.text, piece.length);
        break;
    case STEP_SPELL_BYTES:
        for (size_t i = 0; i < piece.length; i++)
            utf8_append(out, byte_level_character((unsigned char)piece.text[i]));
        break;
    case STEP_SPLIT:
        return piece;
    }
    return (struct piece){out->bytes, out->length, piece.first};
}

/* Whether two neighbouring segments stay in one piece. */
static bool stay_together(enum split_behavior behavior, bool left_matched, bool right_matched)
{
    return (behavior == SPLIT_WITH_PREVIOUS && !left_matched && right_matched) ||
           (behavior == SPLIT_WITH_NEXT && left_matched && !right_matched) ||
           (behavior == SPLIT_CONTIGUOUS && left_matched == right_matched);
}

static bool split(const struct step *step, struct steps *rest, struct piece piece, piece_sink *sink,
                  void *user)
{
    struct pattern_scan scan = {
        .pattern = step->pattern, .text = piece.text, .length = piece.length};
    size_t begin = 0;
    for (bool last_matched = false; pattern_next(&scan);) {
        bool matched = scan.matched != step->invert;
        if (!stay_together((enum split_behavior)step->options, last_matched, matched)) {
            if (!steps_run(rest, piece_slice(piece, begin, scan.begin), sink, user))
                return false;
            begin = matched && step->options == SPLIT_REMOVED ? scan.end : scan.begin;
        }
        last_matched = matched;
    }
    return !scan.failed && steps_run(rest, piece_slice(piece, begin, piece.length), sink, user);
}

bool steps_run(struct steps *steps, struct piece piece, piece_sink *sink, void *user)
{
    for (size_t i = 0; i < steps->count && piece.length; i++) {
        struct step *step = &steps->items[i];
        if (step->kind == STEP_SPLIT) {
            struct steps rest = {.items = step + 1, .count = steps->count - i - 1};
            return split(step, &rest, piece, sink, user);
        }
        piece = rewrite(step, piece);
        if (step->result.failed)
            return false;
    }
    return !piece.length || sink(user, piece);
}

void steps_fini(struct steps *steps)
{
    for (size_t i = 0; i < steps->count; i++) {
        pattern_destroy(steps->items[i].pattern);
        ir_text_fini(&steps->items[i].result);
    }
    free(steps->items);
}
