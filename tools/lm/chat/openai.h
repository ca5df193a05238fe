/* From a message as OpenAI's API and its training files have it, to one as templates expect it.
 * Each changes the message in place. An error says what the message "has". */
#ifndef TOOLS_LM_CHAT_OPENAI_H
#define TOOLS_LM_CHAT_OPENAI_H

#include "ir/format/json.h"

/* Makes a content that is not a string one: its parts of text, with a newline between. */
bool chat_join_parts(json_t *message, struct ir_error *err);

/* Parses the arguments of each tool call, where they are JSON in a string. */
bool chat_parse_arguments(json_t *message, struct ir_error *err);

#endif
