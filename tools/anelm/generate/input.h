/* Where chat's messages come from: the lines of a pipe, or a terminal with editing and history. */
#ifndef TOOLS_ANELM_GENERATE_INPUT_H
#define TOOLS_ANELM_GENERATE_INPUT_H

#include <stdbool.h>
#include <sys/types.h>

struct input;

/* On stdin. NULL when memory runs out. */
struct input *input_open(void);
void input_close(struct input *input); /* Takes NULL. */

bool input_is_terminal(const struct input *input);

/* Gives the next message, which is the caller's to change until the next call, and its length. At a
 * terminal, all that was pasted is one message. Returns -1 at the end, with an errno of 0; or on
 * failure, as when a signal comes. */
ssize_t input_read(struct input *input, char **out_message);

#endif
