/* Training data: a file's tokens, cut into windows. */
#ifndef TOOLS_LM_TRAINING_DATA_H
#define TOOLS_LM_TRAINING_DATA_H

#include "ir/support/digest.h"
#include "ir/support/file.h"
#include "ir/support/vec.h"
#include "tools/lm/tokenizer/conventions.h"

enum data_format { DATA_BY_SUFFIX, DATA_TEXT, DATA_JSONL, DATA_BIN };

struct data_options {
    enum data_format format;
    bool takes_any_text;         /* Even a file that looks like records or a table. */
    struct tokenizer *tokenizer; /* NULL will do for DATA_BIN, and then so will the conventions. */
    const struct conventions *conventions;
    enum token_framing framing; /* Of all but conversations. */
    int64_t vocabulary, sequence_length;
    int64_t
        longest_length; /* Conversations raise the sequence length, up to this, until they fit. */
    int32_t end_id;     /* Closes each record; -1 if the model has none. */
    bool train_prompts;

    bool chat;                 /* A prompt and its completion are a conversation too. */
    const char *chat_template; /* As chat_layout_open takes it. */
    json_t *variables;         /* For the template, or NULL. */

    void (*announce)(void *user, const char *format); /* Optional. Comes before any warning. */
    void (*warn)(void *user, const char *message);
    void *user;
};

/* Up to sequence_length + 1 tokens. The loss counts none before `first_target`. */
struct data_window {
    size_t start;
    int32_t length, first_target;
};

/* Zeroed data is safe to finalize. */
struct data {
    const char *path; /* Borrowed. */
    int64_t sequence_length;
    struct token_list tokens; /* Of a text. */
    struct ir_file ids;       /* Of a .bin, which stays mapped. */
    uint64_t ids_inode;
    size_t token_count;
    IR_VEC(struct data_window) windows;
    IR_VEC(bool) counted; /* For the examples' tokens, which come first. */
    bool has_examples, has_conversations;
    bool doubles_start;      /* Some text spells the start token that the tokenizer adds. */
    struct ir_digest digest; /* Of the tokens and the windows. */
};

enum data_format data_format_of(const char *path, enum data_format asked);

/* Fails, naming the place, unless there is a window and every id is in the vocabulary. */
bool data_load(struct data *out, const char *path, const struct data_options *options,
               struct ir_error *err);
void data_fini(struct data *data);

/* Fails if a mapped file has been cut short, before reading it would end the process. */
bool data_check_intact(const struct data *data, struct ir_error *err);

static inline int32_t data_token(const struct data *data, size_t index)
{
    return data->ids.bytes ? ((const uint16_t *)data->ids.bytes)[index] : data->tokens.items[index];
}

/* Whether the loss counts token `index` of a window. */
static inline bool data_counts(const struct data *data, const struct data_window *window,
                               int64_t index)
{
    size_t place = window->start + (size_t)index;
    return index >= window->first_target && index < window->length &&
           (place >= data->counted.count || data->counted.items[place]);
}

/* Shared with records.c, which reads JSONL. */

void data_announce(const struct data_options *options, const char *format);
bool data_check_ids(const struct data_options *options, const int32_t *ids, size_t count,
                    struct ir_error *err);

/* Appends a text's ids to a list, and checks them against the vocabulary. */
bool data_encode(const struct data_options *options, const char *text, size_t length,
                 enum token_framing framing, struct token_list *out, struct ir_error *err);

/* Fills in the tokens: first the examples, with a window for each, and from `out_stream_start` on
 * the running text. */
bool data_read_records(struct data *data, const char *text, size_t length,
                       const struct data_options *options, size_t *out_stream_start,
                       struct ir_error *err);

#endif
