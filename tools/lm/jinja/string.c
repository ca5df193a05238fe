#include "tools/lm/jinja/string.h"

#include "tools/lm/jinja/unicode.h"

/* Many strings may be parts of one store. The one that ends where the store does can grow there. */
struct jinja_store {
    char *bytes;
    uint8_t *marks;
    size_t used, capacity;
};

struct jinja_value jinja_text(struct jinja_machine *m, struct jinja_string s)
{
    struct jinja_string *kept = jinja_alloc(m, 1, sizeof *kept);
    *kept = jinja_substring(s, 0, s.length);
    return (struct jinja_value){JINJA_STRING, .string = kept};
}

const char *jinja_c_string(struct jinja_machine *m, struct jinja_string s)
{
    char *text = jinja_alloc(m, s.length + 1, 1);
    return s.length ? memcpy(text, s.bytes, s.length) : text;
}

uint8_t jinja_mark_at(struct jinja_string s, size_t at)
{
    return s.store ? s.store->marks[s.bytes - s.store->bytes + at] : s.mark;
}

static void store_piece(struct jinja_store *store, struct jinja_string piece, uint8_t added_mark)
{
    for (size_t i = 0; i < piece.length; i++) {
        store->bytes[store->used + i] = piece.bytes[i];
        store->marks[store->used + i] = jinja_mark_at(piece, i) | added_mark;
    }
    store->used += piece.length;
}

void jinja_append_marked(struct jinja_machine *m, struct jinja_string *out,
                         struct jinja_string piece, uint8_t added_mark)
{
    size_t length = out->length + piece.length;
    if (length > JINJA_MAX_TEXT_BYTES)
        jinja_fail(m, "the template makes a text longer than the limit of %d MiB",
                   JINJA_MAX_TEXT_BYTES >> 20);
    jinja_spend(m, 1 + piece.length / 32);
    if (piece.length == 0)
        return;
    struct jinja_store *store = out->store;
    if (!store || out->bytes + out->length != store->bytes + store->used ||
        piece.length > store->capacity - store->used) {
        store = jinja_alloc(m, 1, sizeof *store);
        store->capacity = length + out->length + 16;
        store->bytes = jinja_alloc(m, store->capacity, 2);
        store->marks = (uint8_t *)store->bytes + store->capacity;
        store_piece(store, *out, 0);
        *out = (struct jinja_string){store->bytes, out->length, store, 0, out->is_markup};
    }
    store_piece(store, piece, added_mark);
    out->length = length;
}

void jinja_append(struct jinja_machine *m, struct jinja_string *out, struct jinja_string piece)
{
    jinja_append_marked(m, out, piece, 0);
}

void jinja_puts(struct jinja_machine *m, struct jinja_string *out, const char *text)
{
    jinja_append(m, out, jinja_literal(text));
}

static bool matches_at(struct jinja_machine *m, struct jinja_string s, struct jinja_string part,
                       size_t at)
{
    if (at % 16 == 0)
        jinja_spend(m, 1);
    if (part.length == 0 || s.bytes[at] != *part.bytes)
        return part.length == 0;
    jinja_spend(m, 1 + part.length / 256);
    return memcmp(s.bytes + at, part.bytes, part.length) == 0;
}

size_t jinja_search(struct jinja_machine *m, struct jinja_string s, struct jinja_string part,
                    size_t from)
{
    for (size_t at = from; at + part.length <= s.length; at++)
        if (matches_at(m, s, part, at))
            return at;
    return JINJA_NOT_FOUND;
}

size_t jinja_search_back(struct jinja_machine *m, struct jinja_string s, struct jinja_string part)
{
    for (size_t end = s.length + 1; end-- > part.length;)
        if (matches_at(m, s, part, end - part.length))
            return end - part.length;
    return JINJA_NOT_FOUND;
}

size_t jinja_character_count(struct jinja_machine *m, struct jinja_string s)
{
    size_t count = 0;
    jinja_spend(m, s.length / 32);
    for (size_t i = 0; i < s.length; i++)
        count += !utf8_is_continuation(s.bytes[i]);
    return count;
}

size_t jinja_character_offset(struct jinja_machine *m, struct jinja_string s, size_t index)
{
    size_t at = 0;
    for (; index > 0 && at < s.length; index--)
        at += utf8_size(s.bytes[at]);
    jinja_spend(m, at / 16);
    return at;
}

static struct jinja_string character_at(struct jinja_string s, size_t at)
{
    return jinja_substring(s, at, at + utf8_size(s.bytes[at]));
}

static bool is_stripped(struct jinja_call *call, struct jinja_string character,
                        struct jinja_value characters)
{
    jinja_spend(call->m, 1);
    return characters.kind == JINJA_NONE
               ? jinja_is_space(utf8_code_point(character.bytes))
               : jinja_search(call->m, jinja_expect_string(call, characters), character, 0) !=
                     JINJA_NOT_FOUND;
}

struct jinja_string jinja_strip(struct jinja_call *call, struct jinja_string s,
                                struct jinja_value characters, enum jinja_side side)
{
    while (side & JINJA_LEFT && s.length && is_stripped(call, character_at(s, 0), characters))
        s = jinja_substring(s, utf8_size(*s.bytes), s.length);
    while (side & JINJA_RIGHT && s.length &&
           is_stripped(call, character_at(s, utf8_last(s.bytes, s.length)), characters))
        s.length = utf8_last(s.bytes, s.length);
    return s;
}

struct jinja_string jinja_replace(struct jinja_machine *m, struct jinja_string s,
                                  struct jinja_string old, struct jinja_string with, int64_t most)
{
    struct jinja_string out = {0};
    size_t copied = 0;
    for (size_t from = 0, at; most != 0 && (at = jinja_search(m, s, old, from)) != JINJA_NOT_FOUND;
         most -= most > 0) {
        jinja_append(m, &out, jinja_substring(s, copied, at));
        jinja_append(m, &out, with);
        copied = at + old.length;
        from = old.length ? copied : at + (at < s.length ? utf8_size(s.bytes[at]) : 1);
    }
    jinja_append(m, &out, jinja_substring(s, copied, s.length));
    return out;
}

static bool ends_line(int32_t c)
{
    return (c >= '\n' && c <= '\r') || (c >= 0x1c && c <= 0x1e) || c == 0x85 || c == 0x2028 ||
           c == 0x2029;
}

struct jinja_list jinja_split_lines(struct jinja_machine *m, struct jinja_string s, bool keep_ends)
{
    struct jinja_list lines = {0};
    jinja_spend(m, s.length / 4);
    for (size_t start = 0, at = 0; start < s.length; start = at) {
        while (at < s.length && !ends_line(utf8_code_point(s.bytes + at)))
            at += utf8_size(s.bytes[at]);
        size_t end = at;
        if (at < s.length)
            at += utf8_size(s.bytes[at]);
        at += at < s.length && s.bytes[end] == '\r' && s.bytes[at] == '\n';
        jinja_push(m, &lines, jinja_text(m, jinja_substring(s, start, keep_ends ? at : end)));
    }
    return lines;
}

static bool has_case(int32_t c)
{
    return utf8proc_category(c) >= UTF8PROC_CATEGORY_LU &&
           utf8proc_category(c) <= UTF8PROC_CATEGORY_LT;
}

enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };

/* Python uses Unicode's full mappings, by which one character may become up to three. */
static int to_lower(int32_t c, int32_t before, int32_t after, int32_t out[3])
{
    out[0] = c == SIGMA && has_case(before) && !has_case(after) ? FINAL_SIGMA : utf8proc_tolower(c);
    out[1] = DOT_ABOVE;
    return c == DOTTED_I ? 2 : 1;
}

static int to_upper(int32_t c, bool is_title, int32_t out[3])
{
    int count = (int)utf8proc_decompose_char(c, out, 3, UTF8PROC_CASEFOLD, NULL);
    if (count < 2 || count > 3 || utf8proc_category(c) == UTF8PROC_CATEGORY_LU)
        out[0] = c, count = 1;
    for (int i = 0; i < count; i++)
        out[i] = !is_title ? utf8proc_toupper(out[i]) : i == 0 ? utf8proc_totitle(out[i]) : out[i];
    return count;
}

static bool is_raised(enum jinja_case to, bool is_first, int32_t before)
{
    if (to == JINJA_PYTHON_TITLE)
        return !has_case(before);
    if (to == JINJA_TITLE)
        return is_first || jinja_is_space(before) ||
               (before > 0 && before < 0x80 && strchr("-({[<", before));
    return to == JINJA_UPPER || (to == JINJA_CAPITAL && is_first);
}

struct jinja_string jinja_recase(struct jinja_machine *m, struct jinja_string s, enum jinja_case to)
{
    struct jinja_string out = {.is_markup = s.is_markup};
    int32_t before = 0, mapped[3];
    for (size_t at = 0, next; at < s.length; at = next) {
        next = at + utf8_size(s.bytes[at]);
        int32_t c = utf8_code_point(s.bytes + at);
        int32_t after = next < s.length ? utf8_code_point(s.bytes + next) : 0;
        int count = is_raised(to, at == 0, before)
                        ? to_upper(c, to == JINJA_CAPITAL || to == JINJA_PYTHON_TITLE, mapped)
                        : to_lower(c, before, after, mapped);
        for (int i = 0; i < count; i++) {
            char bytes[4];
            struct jinja_string piece = {.bytes = bytes, .length = jinja_encode(mapped[i], bytes)};
            jinja_append_marked(m, &out, piece, jinja_mark_at(s, at));
        }
        before = c;
    }
    return out;
}

struct jinja_string jinja_escape_html(struct jinja_machine *m, struct jinja_string s)
{
    static const char *const entities[128] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&#34;", ['\''] = "&#39;"};
    if (s.is_markup)
        return s;
    struct jinja_string out = {.is_markup = true};
    for (size_t at = 0; at < s.length; at++) {
        unsigned char c = (unsigned char)s.bytes[at];
        if (c < 128 && entities[c])
            jinja_append_marked(m, &out, jinja_literal(entities[c]), jinja_mark_at(s, at));
        else
            jinja_append(m, &out, jinja_substring(s, at, at + 1));
    }
    return out;
}
