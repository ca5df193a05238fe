/* What the scanner and the parser call: nodes, literals, and the white space around tags. */
#include "ir/support/text.h"
#include "tools/lm/jinja/tree.h"
#include "tools/lm/jinja/unicode.h"

#include <errno.h>
#include <stdlib.h>

void jinja_syntax_error(struct jinja_parser *p, int line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(p->err->message, sizeof p->err->message, format, args);
    va_end(args);
    ir_error_prefix(p->err, "%s:%d", p->out->name, line);
    longjmp(p->failed, 1);
}

void *jinja_parser_alloc(struct jinja_parser *p, size_t size_bytes)
{
    void *memory = ir_arena_alloc(&p->out->arena, size_bytes);
    if (!memory)
        jinja_syntax_error(p, p->line, "out of memory");
    return memory;
}

struct jinja_node *jinja_add_child(struct jinja_node *parent, struct jinja_node *child)
{
    if (child) {
        *(parent->last ? &parent->last->next : &parent->first) = child;
        parent->last = child;
    }
    return parent;
}

struct jinja_node *jinja_add_first_child(struct jinja_node *parent, struct jinja_node *child)
{
    if (!parent->first || !child)
        return jinja_add_child(parent, child);
    child->next = parent->first;
    parent->first = child;
    return parent;
}

struct jinja_node *jinja_node(struct jinja_parser *p, enum jinja_node_kind kind, int line,
                              struct jinja_node *first, struct jinja_node *second)
{
    struct jinja_node *node = jinja_parser_alloc(p, sizeof *node);
    *node = (struct jinja_node){.kind = kind, .line = line};
    return jinja_add_child(jinja_add_child(node, first), second);
}

struct jinja_node *jinja_text_node(struct jinja_parser *p, enum jinja_node_kind kind,
                                   const char *text, size_t length)
{
    struct jinja_node *node = jinja_node(p, kind, p->line, NULL, NULL);
    node->text = memcpy(jinja_parser_alloc(p, length + 1), text, length);
    node->length = length;
    return node;
}

/* A tag that is alone on its line so far takes its indent with it, unless it says `+`. */
static const char *before_tag(const struct jinja_parser *p, const char *start, const char *tag)
{
    if (tag[0] != '{' || !tag[1] || !strchr("{%#", tag[1]) || tag[2] == '+')
        return tag;
    if (tag[2] == '-')
        return tag - jinja_trailing_space(start, (size_t)(tag - start));
    const char *line = tag;
    while (line > start && line[-1] != '\n')
        line--;
    size_t indent = (size_t)(tag - line);
    bool starts_line = line == p->source || line[-1] == '\n';
    return tag[1] != '{' && starts_line && jinja_leading_space(line, indent) == indent ? line : tag;
}

struct jinja_node *jinja_scan_text(struct jinja_parser *p, size_t length)
{
    const char *start = p->source + p->token_start, *end = start + length;
    if (p->after_tag == JINJA_DROP_SPACE)
        start += jinja_leading_space(start, length);
    else if (p->after_tag == JINJA_DROP_NEWLINE && length > 0)
        start += *start == '\n';
    p->after_tag = JINJA_KEEP;
    return jinja_text_node(p, JINJA_TEXT, start, (size_t)(before_tag(p, start, end) - start));
}

/* Reads up to `most` digits, and leaves `*at` on the last. */
static int32_t read_digits(struct jinja_parser *p, const char **at, int base, size_t most)
{
    char digits[9] = {0};
    size_t count = strspn(memcpy(digits, *at, strnlen(*at, most)),
                          base == 8 ? "01234567" : "0123456789abcdefABCDEF");
    digits[count] = '\0';
    long long code = strtoll(digits, NULL, base);
    if ((base == 16 && count < most) || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        jinja_syntax_error(p, p->line, "an escape in this string does not spell a character");
    *at += count - 1;
    return (int32_t)code;
}

/* Python's escapes. `*at` is after the backslash, and ends on the escape's last byte. */
static size_t unescape(struct jinja_parser *p, const char **at, char *out)
{
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    char c = **at;
    const char *letter = c ? strchr(letters, c) : NULL;
    if (c == '\n')
        return 0;
    if (letter)
        return jinja_encode(meanings[letter - letters], out);
    if (c >= '0' && c <= '7')
        return jinja_encode(read_digits(p, at, 8, 3), out);
    if (c == 'x' || c == 'u' || c == 'U') {
        ++*at;
        return jinja_encode(read_digits(p, at, 16, c == 'x' ? 2 : c == 'u' ? 4 : 8), out);
    }
    if (c == 'N' || c & 0x80)
        jinja_syntax_error(p, p->line, "an escape in this string is not supported");
    out[0] = '\\';
    out[1] = c;
    return 2;
}

struct jinja_node *jinja_scan_string(struct jinja_parser *p)
{
    struct jinja_node *node = jinja_node(p, JINJA_TEXT, p->line, NULL, NULL);
    char *text = jinja_parser_alloc(p, p->token_end - p->token_start);
    for (const char *at = p->source + p->token_start + 1; at < p->source + p->token_end - 1; at++) {
        if (*at != '\\')
            text[node->length++] = *at;
        else
            at++, node->length += unescape(p, &at, text + node->length);
    }
    node->text = text;
    return node;
}

struct jinja_node *jinja_join_literals(struct jinja_parser *p, const struct jinja_node *list)
{
    if (list->first == list->last)
        return list->first;
    struct jinja_node *joined = jinja_node(p, JINJA_TEXT, list->line, NULL, NULL);
    size_t length = 0;
    jinja_for_each(piece, list->first) length += piece->length;
    char *text = jinja_parser_alloc(p, length + 1);
    jinja_for_each(piece, list->first)
    {
        memcpy(text + joined->length, piece->text, piece->length);
        joined->length += piece->length;
    }
    joined->text = text;
    return joined;
}

struct jinja_node *jinja_scan_number(struct jinja_parser *p, enum jinja_node_kind kind)
{
    char *digits = jinja_parser_alloc(p, p->token_end - p->token_start + 1), *end = digits;
    for (size_t i = p->token_start; i < p->token_end; i++)
        if (p->source[i] != '_')
            *end++ = p->source[i];
    struct jinja_node *node = jinja_node(p, kind, p->line, NULL, NULL);
    errno = 0;
    if (kind == JINJA_REAL)
        node->real = strtod(digits, NULL);
    else
        node->integer = strtoll(digits, NULL, 10);
    if (errno)
        jinja_syntax_error(p, p->line, "the number %.40s is out of range", digits);
    return node;
}

/* Jinja reads every line end as \n, in strings too, and drops the last. */
static size_t normalize_line_ends(char *text, size_t size_bytes)
{
    size_t length = 0;
    for (size_t i = 0; i < size_bytes; i++) {
        char c = text[i];
        i += c == '\r' && text[i + 1] == '\n';
        text[length++] = c == '\r' ? '\n' : c;
    }
    length -= length > 0 && text[length - 1] == '\n';
    text[length] = '\0';
    return length;
}

static bool parse(struct jinja_template *out, const char *source, size_t size_bytes,
                  struct ir_error *err)
{
    if (size_bytes > JINJA_MAX_SOURCE_BYTES)
        return ir_fail(err, "%s: this is larger than the limit of %d MiB for a template", out->name,
                       JINJA_MAX_SOURCE_BYTES >> 20);
    if (!utf8_check(source, size_bytes, err))
        return ir_fail_in(err, "%s", out->name);
    char *text = ir_arena_alloc(&out->arena, size_bytes + 1);
    if (!text)
        return ir_fail_memory(err);
    memcpy(text, source, size_bytes);
    return jinja_run_parser(&(struct jinja_parser){out, text, normalize_line_ends(text, size_bytes),
                                                   .next_line = 1, .line = 1, .err = err});
}

struct jinja_template *jinja_parse(const char *name, const char *source, size_t size_bytes,
                                   struct ir_error *err)
{
    struct jinja_template *parsed = calloc(1, sizeof *parsed);
    if (!parsed || !(parsed->name = ir_arena_strdup(&parsed->arena, name)))
        ir_error_set(err, "out of memory");
    else if (parse(parsed, source, size_bytes, err))
        return parsed;
    jinja_destroy(parsed);
    return NULL;
}

void jinja_destroy(struct jinja_template *parsed)
{
    if (parsed)
        ir_arena_fini(&parsed->arena);
    free(parsed);
}

bool jinja_has_generation_block(const struct jinja_template *parsed)
{
    return parsed->has_generation_block;
}
