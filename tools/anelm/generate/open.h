/* The flags that open a model, and the opening itself, for every command that runs one. It comes in
 * two halves, so that a command can check its input before anything is compiled. */
#ifndef TOOLS_ANELM_GENERATE_OPEN_H
#define TOOLS_ANELM_GENERATE_OPEN_H

#include "ir/support/error.h"
#include "tools/anelm/progress.h"
#include "tools/anelm/templates.h"
#include "tools/cli/cli.h"
#include "tools/lm/anelm.h"

#include <jansson.h>

/* The first member of a command's options, so that the flags below can fill it. */
struct open_options {
    int backend, prefill_backend, decode_backend, route;
    int64_t threads, context;
    bool no_cache;
    struct cli_list compress;
    const char *calibration;
    struct cli_list adapters;
    double adapter_scale;
    int64_t max_rank;
    int chat_template; /* Filled by TEMPLATE_FLAG. */
};

#define OPEN_DEFAULTS                                                   \
    {                                                                   \
        .prefill_backend = -1, .decode_backend = -1, .adapter_scale = 1 \
    }

extern const struct cli_flag open_flags[];

/* A row for the table of a command that takes messages. */
#define TEMPLATE_FLAG                                                                          \
    {                                                                                          \
        "--template", CLI_TEMPLATES, CLI_CHOICE, offsetof(struct open_options, chat_template), \
            "How turns are laid out; auto follows the model's template."                       \
    }

/* Start with the first two members set. Close it whatever has failed. */
struct opened_model {
    const char *command; /* Starts each line on stderr. */
    const struct open_options *options;

    struct anelm_model *model;
    const struct anelm_info *info;
    struct progress progress;
};

/* Finds the folder, and reads all but the model's weights. */
bool open_files(struct opened_model *opened, const char *name, struct ir_error *err);

/* Compiles and loads, and says on stderr what runs the model. */
bool open_session(struct opened_model *opened, struct ir_error *err);

void open_close(struct opened_model *opened);

/* For `return`: turns the library's status and cause into ours. */
static inline bool open_check(enum anelm_status status, const struct anelm_error *cause,
                              struct ir_error *err)
{
    return status == ANELM_OK || ir_fail(err, "%s", cause->message);
}

/* As anelm_tokenize. */
bool open_tokenize(struct opened_model *opened, const struct anelm_prompt *prompt,
                   const int32_t **out_tokens, size_t *out_count, struct ir_error *err);

/* Fails, with what to do about it, if so many tokens are more than the context. */
bool open_check_fit(const struct opened_model *opened, const char *what, size_t token_count,
                    struct ir_error *err);

/* Adds the session's facts to an object, and prints it as a line on stdout. Takes over the object,
 * which may be NULL for want of memory. */
bool open_print_json(const struct opened_model *opened, json_t *object, struct ir_error *err);

#endif
