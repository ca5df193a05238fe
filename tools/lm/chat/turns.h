/* Which tokens of a conversation are the assistant's, for training. */
#ifndef TOOLS_LM_CHAT_TURNS_H
#define TOOLS_LM_CHAT_TURNS_H

#include "tools/lm/chat/layout.h"

/* `counted` says of each token whether it is the assistant's. Returns false on failure. */
typedef bool chat_example_sink(void *user, const int32_t *tokens, const bool *counted,
                               size_t count);

/* Gives the sink examples in which each of the assistant's turns, from message `first` on, follows
 * what it would follow in a chat, and ends as the model must end it. One example holds them all,
 * unless the template rewrites earlier turns or closes none. A message with "weight": 0 is not
 * counted. `end_id` closes a turn that the template leaves open, and may be -1. */
bool chat_make_examples(const struct chat_layout *layout,
                        const struct chat_conversation *conversation, size_t first, int32_t end_id,
                        chat_example_sink *sink, void *user, struct ir_error *err);

#endif
