/* Strings, whose every byte keeps its mark through joining and cutting. */
#ifndef TOOLS_LM_JINJA_STRING_H
#define TOOLS_LM_JINJA_STRING_H

#include "tools/lm/jinja/value.h"

#define JINJA_NOT_FOUND SIZE_MAX

static inline struct jinja_string jinja_literal(const char *text)
{
    return (struct jinja_string){text, strlen(text), NULL, 0, false};
}

static inline struct jinja_string jinja_substring(struct jinja_string s, size_t start, size_t end)
{
    s.bytes = s.bytes ? s.bytes + start : "";
    s.length = end - start;
    return s;
}

static inline bool jinja_string_is(struct jinja_string s, const char *text)
{
    return s.length == strlen(text) && (s.length == 0 || memcmp(s.bytes, text, s.length) == 0);
}

struct jinja_value jinja_text(struct jinja_machine *m, struct jinja_string s);
const char *jinja_c_string(struct jinja_machine *m, struct jinja_string s);
uint8_t jinja_mark_at(struct jinja_string s, size_t at);

/* Other strings that share `out`'s bytes are unchanged. A run of appends takes linear time. */
void jinja_append(struct jinja_machine *m, struct jinja_string *out, struct jinja_string piece);
void jinja_append_marked(struct jinja_machine *m, struct jinja_string *out,
                         struct jinja_string piece, uint8_t added_mark);
void jinja_puts(struct jinja_machine *m, struct jinja_string *out, const char *text);

/* These count bytes. */
size_t jinja_search(struct jinja_machine *m, struct jinja_string s, struct jinja_string part,
                    size_t from);
size_t jinja_search_back(struct jinja_machine *m, struct jinja_string s, struct jinja_string part);

size_t jinja_character_count(struct jinja_machine *m, struct jinja_string s);
size_t jinja_character_offset(struct jinja_machine *m, struct jinja_string s, size_t index);

enum jinja_side { JINJA_LEFT = 1, JINJA_RIGHT = 2, JINJA_BOTH = 3 };

/* `characters` is a string, or none for white space. */
struct jinja_string jinja_strip(struct jinja_call *call, struct jinja_string s,
                                struct jinja_value characters, enum jinja_side side);

/* A negative `most` replaces every occurrence. */
struct jinja_string jinja_replace(struct jinja_machine *m, struct jinja_string s,
                                  struct jinja_string old, struct jinja_string with, int64_t most);

struct jinja_list jinja_split_lines(struct jinja_machine *m, struct jinja_string s, bool keep_ends);

/* Python's `title` starts a word after any character that has no case. Jinja's does so only after
 * white space, a hyphen or an opening bracket. */
enum jinja_case { JINJA_UPPER, JINJA_LOWER, JINJA_CAPITAL, JINJA_PYTHON_TITLE, JINJA_TITLE };
struct jinja_string jinja_recase(struct jinja_machine *m, struct jinja_string s,
                                 enum jinja_case to);

struct jinja_string jinja_escape_html(struct jinja_machine *m, struct jinja_string s);

#endif
