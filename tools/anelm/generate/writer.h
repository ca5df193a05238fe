/* What `generate` and `chat` share: the flags for new text, and a reply as the user sees it. */
#ifndef TOOLS_ANELM_GENERATE_WRITER_H
#define TOOLS_ANELM_GENERATE_WRITER_H

#include "ir/support/text.h"
#include "tools/anelm/generate/open.h"

#include <math.h>
#include <signal.h>

/* The first member of a command's options, so that the flags below can fill it. */
struct writer_options {
    struct open_options open;
    struct anelm_sampling sampling; /* NaN or -1 where no flag has set it. */
    bool model_sampling;
    int64_t max_tokens;
    struct cli_list stops;
    bool ignore_eos, json;
    const char *system, *tools, *variables;
};

#define WRITER_DEFAULTS(token_limit)                        \
    {                                                       \
        .open = OPEN_DEFAULTS, .max_tokens = (token_limit), \
        .sampling = {.temperature = NAN,                    \
                     .top_k = -1,                           \
                     .top_p = NAN,                          \
                     .min_p = NAN,                          \
                     .repeat_penalty = NAN,                 \
                     .seed = -1},                           \
    }

extern const struct cli_flag writer_flags[], conversation_flags[];

/* Checks the flags' values. Returns CLI_SUCCESS, or prints what is wrong. */
int writer_check(const char *command, const struct writer_options *options);

/* A zeroed writer is safe to close. */
struct writer {
    const struct writer_options *options;
    struct opened_model opened;
    struct anelm_request request; /* As the flags have it. The command gives it its prompt. */
    struct ir_text tools;
    const volatile sig_atomic_t *interrupted; /* Optional. Cancels the reply. */
    int64_t replies;
    size_t printed_bytes; /* Of this reply. */
    int print_errno;
};

/* open_files and open_session, each with the writer's own share. */
bool writer_open_files(struct writer *out, const char *command,
                       const struct writer_options *options, const char *name,
                       struct ir_error *err);
bool writer_open_session(struct writer *writer, struct ir_error *err);
void writer_close(struct writer *writer);

/* For a command that will send messages: checks the flags for those against the template. */
bool writer_open_conversation(struct writer *writer, const char *name, struct ir_error *err);

/* Streams the reply to the request to stdout, or prints it as JSON; speeds go to stderr. Returns it
 * as anelm_generate does, or NULL on failure. */
const struct anelm_reply *writer_reply(struct writer *writer, struct ir_error *err);

#endif
