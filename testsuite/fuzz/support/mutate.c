#include "testsuite/fuzz/support/mutate.h"

#include "ir/support/digest.h"

#include <ctype.h>

enum { MAX_PIECE_BYTES = 512, MAX_TRIES = 32 };

static struct ir_file dictionary;

static const char numbers[] =
    "0 1 2 3 4 5 7 8 16 31 32 33 64 255 1000 -1 -2 -3 0.5 1e-40 1e300 16385 32768 65536 1000000 "
    "2147483647 2147483648 -2147483648 4294967296 68719476736 9223372036854775807 "
    "-9223372036854775808 18446744073709551615";

struct mutation {
    char *bytes;
    size_t size_bytes, capacity;
    uint64_t state;
};

typedef struct fuzz_input finder(struct fuzz_input text, size_t from);

void fuzz_read_dictionary(const char *path)
{
    struct ir_error err;
    FUZZ_REQUIRE(ir_file_read(&dictionary, path, &err), err.message);
}

static size_t below(struct mutation *m, size_t count)
{
    m->state = ir_hash(&m->state, sizeof m->state);
    return count ? m->state % count : 0;
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

static struct fuzz_input word_at(struct fuzz_input text, size_t from)
{
    size_t end = from;
    while (end < text.size_bytes && is_in_word(text.bytes[end]))
        end++;
    while (from > 0 && is_in_word(text.bytes[from - 1]))
        from--;
    return (struct fuzz_input){text.bytes + from, end - from};
}

static bool is_number(struct fuzz_input word)
{
    return word.size_bytes && (isdigit((unsigned char)*word.bytes) || *word.bytes == '-');
}

static struct fuzz_input number_at(struct fuzz_input text, size_t from)
{
    struct fuzz_input word = word_at(text, from);
    return (struct fuzz_input){word.bytes, is_number(word) ? word.size_bytes : 0};
}

static struct fuzz_input line_at(struct fuzz_input text, size_t from)
{
    size_t end = from;
    while (end < text.size_bytes && text.bytes[end++] != '\n')
        continue;
    while (from > 0 && text.bytes[from - 1] != '\n')
        from--;
    return (struct fuzz_input){text.bytes + from, end - from};
}

/* From a comma to the next at its depth: an argument, an item of a list or a member. */
static struct fuzz_input item_at(struct fuzz_input text, size_t from)
{
    while (from < text.size_bytes && text.bytes[from] != ',')
        from++;
    size_t end = from + (from < text.size_bytes);
    for (int depth = 0; end < text.size_bytes; end++) {
        char c = text.bytes[end];
        depth += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
        if (depth < 0 || (depth == 0 && (c == ',' || c == '\n')))
            break;
    }
    return (struct fuzz_input){text.bytes + from, end - from};
}

/* Empty if none is found. */
static struct fuzz_input pick(struct mutation *m, struct fuzz_input text, finder *find)
{
    for (int i = 0; i < MAX_TRIES; i++) {
        struct fuzz_input piece = find(text, below(m, text.size_bytes));
        if (piece.size_bytes && piece.size_bytes <= MAX_PIECE_BYTES)
            return piece;
    }
    return (struct fuzz_input){text.bytes, 0};
}

static bool replace(struct mutation *m, size_t at, size_t old_bytes, struct fuzz_input with)
{
    if (m->size_bytes - old_bytes + with.size_bytes > m->capacity)
        return false;
    memmove(m->bytes + at + with.size_bytes, m->bytes + at + old_bytes,
            m->size_bytes - at - old_bytes);
    memcpy(m->bytes + at, with.bytes, with.size_bytes);
    m->size_bytes += with.size_bytes - old_bytes;
    return true;
}

/* A size that changes wherever it stands leaves the types agreeing. */
static void replace_every(struct mutation *m, struct fuzz_input old, struct fuzz_input with)
{
    for (size_t at = 0; at < m->size_bytes; at++) {
        size_t length =
            word_at((struct fuzz_input){m->bytes + at, m->size_bytes - at}, 0).size_bytes;
        bool same = length == old.size_bytes && memcmp(m->bytes + at, old.bytes, length) == 0;
        at += same && replace(m, at, length, with) ? with.size_bytes : length;
    }
}

static struct fuzz_input copy_to(char *room, struct fuzz_input piece)
{
    return (struct fuzz_input){memcpy(room, piece.bytes, piece.size_bytes), piece.size_bytes};
}

static void change_word(struct mutation *m, finder *find)
{
    char old_room[MAX_PIECE_BYTES], new_room[MAX_PIECE_BYTES];
    struct fuzz_input text = {m->bytes, m->size_bytes}, old = pick(m, text, find);
    struct fuzz_input stock = is_number(old)
                                  ? (struct fuzz_input){numbers, sizeof numbers - 1}
                                  : (struct fuzz_input){dictionary.bytes, dictionary.size_bytes};
    /* The small numbers come first, and get a larger share. */
    if (is_number(old) && below(m, 2))
        stock.size_bytes = (size_t)(strstr(numbers, " 0.5") - numbers);
    struct fuzz_input with = copy_to(new_room, pick(m, below(m, 3) ? stock : text, find));
    if (old.size_bytes && below(m, 3) == 0)
        replace_every(m, copy_to(old_room, old), with);
    else
        replace(m, (size_t)(old.bytes - m->bytes), old.size_bytes, with);
}

/* Deletes one, or copies another in its place or before it. */
static void change_piece(struct mutation *m, finder *find)
{
    char room[MAX_PIECE_BYTES];
    struct fuzz_input text = {m->bytes, m->size_bytes}, old = pick(m, text, find);
    struct fuzz_input with = copy_to(room, pick(m, text, find));
    size_t how = below(m, 3);
    with.size_bytes = how == 0 ? 0 : with.size_bytes;
    replace(m, (size_t)(old.bytes - m->bytes), how == 1 ? 0 : old.size_bytes, with);
}

size_t fuzz_mutate(char *bytes, size_t size_bytes, size_t capacity, uint64_t seed)
{
    struct mutation m = {bytes, size_bytes, capacity, seed};
    do {
        size_t how = below(&m, 16);
        if (how < 10)
            change_word(&m, how < 5 ? number_at : word_at);
        else if (how < 14)
            change_piece(&m, how < 12 ? item_at : line_at);
        else if (how == 14 && below(&m, 2))
            m.size_bytes = below(&m, m.size_bytes);
        else if (m.size_bytes)
            bytes[below(&m, m.size_bytes)] ^= (char)(1U << seed % 8);
    } while (below(&m, 4) == 0);
    return m.size_bytes;
}
