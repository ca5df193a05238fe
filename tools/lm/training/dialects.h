/* The ways in which a record of training data spells a conversation. */
#ifndef TOOLS_LM_TRAINING_DIALECTS_H
#define TOOLS_LM_TRAINING_DIALECTS_H

#include "ir/format/json.h"

/* A zeroed one is safe to finalize. */
struct recorded_conversation {
    const char *dialect; /* Such as "ShareGPT conversations"; NULL if the record is of none. */
    json_t *messages, *tools, *variables;
    size_t first_counted; /* The messages before this one are only a prompt. */
};

/* A null is no member: tables with mixed rows are saved with nulls in the gaps. */
json_t *record_member(const json_t *record, const char *key);

/* Fails, naming the member, unless it is a string. */
bool record_require_string(const json_t *record, const char *key, struct ir_error *err);

/* Reads "messages", ShareGPT, Alpaca, or a prompt and a completion. Finalize `out` either way. */
bool record_read_conversation(const json_t *record, struct recorded_conversation *out,
                              struct ir_error *err);
void recorded_conversation_fini(struct recorded_conversation *conversation);

#endif
