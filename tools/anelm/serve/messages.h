/* OpenAI's messages, as chat templates expect them. */
#ifndef TOOLS_ANELM_SERVE_MESSAGES_H
#define TOOLS_ANELM_SERVE_MESSAGES_H

#include "tools/anelm/serve/refusal.h"

/* In place: a content becomes one string, `developer` becomes `system`, and the arguments of a tool
 * call become the object that they spell. `messages` may be NULL, which is refused. */
bool messages_adapt(json_t *messages, struct refusal *refusal);

#endif
