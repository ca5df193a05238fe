/* Normalizers and pre-tokenizers, both read into lists of small steps. A step either rewrites a
 * piece of text or splits it, and hands what comes of it to the next. */
#ifndef TOOLS_LM_TOKENIZER_STEPS_H
#define TOOLS_LM_TOKENIZER_STEPS_H

#include "ir/support/text.h"
#include "ir/support/vec.h"
#include "tools/lm/tokenizer/pattern.h"

#include <jansson.h>

struct piece {
    const char *text;
    size_t length;
    bool first; /* It starts where the whole text does. */
};

static inline struct piece piece_slice(struct piece piece, size_t begin, size_t end)
{
    return (struct piece){piece.text + begin, end - begin, piece.first && begin == 0};
}

enum step_kind {
    STEP_UNICODE, /* A normal form; `options` are utf8proc's. */
    STEP_LOWERCASE,
    STEP_STRIP_LEFT,
    STEP_STRIP_RIGHT,
    STEP_REPLACE,       /* `pattern` by `text`. */
    STEP_PREPEND,       /* `text` */
    STEP_ENSURE_PREFIX, /* The same, unless the piece starts with it. */
    STEP_ENSURE_FIRST,  /* The same again, for the first piece alone. */
    STEP_SPELL_BYTES,   /* Each byte becomes the character that stands for it. */
    STEP_SPLIT,         /* At `pattern`; `options` is a split_behavior. */
};

/* What becomes of the matches. */
enum split_behavior {
    SPLIT_REMOVED,
    SPLIT_ISOLATED,
    SPLIT_WITH_PREVIOUS,
    SPLIT_WITH_NEXT,
    SPLIT_CONTIGUOUS,
};

struct step {
    enum step_kind kind;
    int options;
    bool invert; /* A split counts what lies between the matches as its matches. */
    const char *text;
    struct pattern *pattern;
    struct ir_text result;
};

/* A zeroed list does nothing. */
struct steps {
    struct step *items;
    size_t count, capacity;
};

bool steps_read_normalizer(struct steps *steps, const json_t *json, struct ir_arena *arena,
                           struct ir_error *err);
bool steps_read_pre_tokenizer(struct steps *steps, const json_t *json, struct ir_arena *arena,
                              struct ir_error *err);
void steps_fini(struct steps *steps);

typedef bool piece_sink(void *user, struct piece piece);

/* Gives the sink each piece that comes out and is not empty. False when memory runs out, or the
 * sink returns false. */
bool steps_run(struct steps *steps, struct piece piece, piece_sink *sink, void *user);

/* Byte-level tokens are spelt with a printable character for each byte. This gives the byte,
 * or -1 for a character that stands for none. */
int byte_level_byte(int32_t character);

#endif
