/* The flags that open a model, and the opening itself, for every command that runs one. It comes in
 * two halves, so that a command can check its input before anything is compiled. */
#ifndef TOOLS_ANELM_GENERATE_OPEN_H
#define TOOLS_ANELM_GENERATE_OPEN_H

#include "tools/cli/cli.h"
#include "tools/lm/lora/adapter_set.h"
#include "tools/lm/tokenizer/conventions.h"

#include <jansson.h>

/* The first member of a command's options, so that the flags below can fill it. */
struct open_options {
    int backend, prefill_backend, decode_backend, route;
    int64_t threads, context;
    bool no_cache;
    struct cli_list adapters;
    double adapter_scale;
    int64_t max_rank;
};

#define OPEN_DEFAULTS                                                   \
    {                                                                   \
        .prefill_backend = -1, .decode_backend = -1, .adapter_scale = 1 \
    }

extern const struct cli_flag open_flags[];

/* Start with the first two members set. Close it whatever has failed. */
struct opened_model {
    const char *command; /* Starts each line on stderr. */
    const struct open_options *options;

    struct lm_model model;
    struct tokenizer *tokenizer;
    struct conventions conventions;
    struct lora_adapter_set *adapter_set;
    int64_t context;

    struct lm_session *session;
    bool shows_progress; /* A progress bar is on the screen. */
    struct ir_arena arena;
};

/* Finds the folder, and reads all but the model's weights. */
bool open_files(struct opened_model *opened, const char *name, struct ir_error *err);

/* Compiles and loads, and says on stderr what runs the model. */
bool open_session(struct opened_model *opened, struct ir_error *err);

void open_close(struct opened_model *opened);

/* tokenizer_encode, and a check that the model knows each id. */
bool open_encode(struct opened_model *opened, const char *text, size_t length,
                 enum token_framing framing, struct token_list *out, struct ir_error *err);

/* Fails, with what to do about it, if so many tokens are more than the context. */
bool open_check_fit(const struct opened_model *opened, const char *what, size_t token_count,
                    struct ir_error *err);

/* Draws a bar on stderr, if that is a terminal. A fraction of 1 removes it. `user` is the
 * opened model. */
void open_show_progress(void *user, const char *stage, double fraction);

/* Adds the session's facts to an object, and prints it as a line on stdout. Takes over the object,
 * which may be NULL for want of memory. */
bool open_print_json(const struct opened_model *opened, json_t *object, struct ir_error *err);

#endif
