/* What `generate` and `chat` share: the flags for new text, and a reply as the user sees it. */
#ifndef TOOLS_ANELM_GENERATE_WRITER_H
#define TOOLS_ANELM_GENERATE_WRITER_H

#include "tools/anelm/generate/open.h"
#include "tools/lm/inference/reply.h"

#include <math.h>

/* The first member of a command's options, so that the flags below can fill it. */
struct writer_options {
    struct open_options open;
    struct sampling sampling;
    int64_t max_tokens;
    struct cli_list stops;
    bool ignores_end, json;
};

/* writer_settle fills in a temperature and a seed that no flag has set. */
#define WRITER_DEFAULTS(token_limit)                                                   \
    {                                                                                  \
        .open = OPEN_DEFAULTS, .max_tokens = (token_limit),                            \
        .sampling = {.repeat_penalty = 1, .temperature = NAN, .top_p = 1, .seed = -1}, \
    }

extern const struct cli_flag writer_flags[];

/* Checks the flags' values. Returns CLI_SUCCESS, or prints what is wrong. */
int writer_settle(const char *command, struct writer_options *options);

/* A zeroed writer is safe to close. */
struct writer {
    const struct writer_options *options;
    struct opened_model opened;
    struct replier replier;
};

/* open_files and open_session, each with the writer's own share. */
bool writer_open_files(struct writer *out, const char *command,
                       const struct writer_options *options, const char *name,
                       struct ir_error *err);
bool writer_open_session(struct writer *writer, struct ir_error *err);
void writer_close(struct writer *writer);

/* Streams a reply to stdout, or prints it as JSON; speeds go to stderr. Finish `out` either way. */
bool writer_reply(struct writer *writer, const struct token_list *prompt, struct reply *out,
                  struct ir_error *err);

#endif
