/* libanelm: runs a Hugging Face language model, on the Neural Engine or on the CPU.
 *
 *     struct anelm_model *model;
 *     const struct anelm_reply *reply;
 *     struct anelm_error err;
 *     struct anelm_request request = anelm_default_request();
 *     request.prompt.messages = &(struct anelm_message){"user", "What is the capital of France?"};
 *     request.prompt.message_count = 1;
 *     if (!anelm_open("HuggingFaceTB/SmolLM2-135M-Instruct", NULL, &model, &err) &&
 *         !anelm_generate(model, &request, &reply, &err))
 *         puts(reply->text);
 *     anelm_close(model);
 *
 * A call that can fail returns a status, and on failure fills in `err` unless that is NULL. Any
 * other NULL that is not said to be allowed gives ANELM_INVALID. Text is UTF-8. No call keeps a
 * pointer that it was given, but for the callbacks of anelm_options. A model takes one call at a
 * time, from any thread, and gives another ANELM_INVALID; separate models are independent. A
 * model's weight files are mapped, and must not be cut short while it is open.
 *
 * Later releases may add functions and enumerators. No struct that a caller allocates will change
 * its size: new fields take the place of `reserved` ones, which must be zero. The structs that only
 * the library makes may grow at the end. */
#ifndef ANELM_H
#define ANELM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* The release of the library in use. */
const char *anelm_version(void);

struct anelm_model;

enum anelm_status {
    ANELM_OK = 0,
    ANELM_INVALID = 1,  /* A bad argument or file, or messages that the chat template refuses. */
    ANELM_TOO_LONG = 2, /* The prompt does not fit in the context. */
    ANELM_FAILED = 3,   /* The compiler, the device or the system failed. */
};

struct anelm_error {
    char message[2048];
};

/* Models */

/* The name that stands for the model without an adapter. */
#define ANELM_NO_ADAPTER "off"

struct anelm_options {
    const char *backend;         /* "ane", "sim" or "cpu". NULL or "auto" is the best that works. */
    const char *prefill_backend; /* Another for prompts, or NULL. */
    const char *route;           /* As in anert_device_options. */
    int threads;                 /* For work on the CPU; 0 is one for each core. */
    int64_t context;             /* In tokens; 0 is 2048, or the model's limit if that is less. */
    bool no_cache;               /* Compiles afresh, and leaves nothing on disk. */
    const char *chat_template;   /* "chatml", "llama3" or "plain"; NULL is the model's own. */

    /* LoRA adapters. Each is a folder or a hub name, whose last part names it; or NAME=FOLDER. */
    const char *const *adapters;
    size_t adapter_count;
    double adapter_scale; /* Multiplies the effect of each. */
    int64_t max_rank;     /* Leaves room for later adapters; 0 suits those above. */

    /* Optional, and kept as long as the model lasts. A stage of a compile ends at fraction 1. */
    void (*warn)(void *user, const char *message);
    void (*progress)(void *user, const char *stage, double fraction);
    void *user;

    /* Stores the weights in fewer bits. Each rule is "int8", "lut8", "lut6", "lut4" or "none",
     * perhaps with "=PATTERN" for the names of some weights; the later wins. */
    const char *const *compress;
    size_t compress_count;
    const char *calibration; /* A text file for the lut forms; NULL has the model write its own. */
    uint64_t reserved[5];
};

struct anelm_options anelm_default_options(void);

/* Reads the config, the tokenizer and the adapters, and compiles nothing. `name` is a model's
 * folder, a hub name, or the folder of an adapter that names its base model. A hub name that is not
 * in the Hugging Face cache is fetched by running `hf download`. `options` may be NULL. */
enum anelm_status anelm_open(const char *name, const struct anelm_options *options,
                             struct anelm_model **out_model, struct anelm_error *err);
void anelm_close(struct anelm_model *model); /* Takes NULL. */

/* Changes anelm_options.context, for a model that is not loaded yet. */
enum anelm_status anelm_set_context(struct anelm_model *model, int64_t context,
                                    struct anelm_error *err);

/* Compiles the model, unless the disk cache has it, and puts it on the device. The first call that
 * runs the model does this if the caller has not. */
enum anelm_status anelm_load(struct anelm_model *model, struct anelm_error *err);

/* The penalties apply first, then temperature, top-k, top-p and min-p, as in transformers. */
struct anelm_sampling {
    double temperature;       /* 0 takes the likeliest token. */
    int64_t top_k;            /* 0 keeps every token. */
    double top_p;             /* 1 keeps every token. */
    double min_p;             /* Drops tokens below this share of the likeliest's probability. */
    double repeat_penalty;    /* Above 1, weakens the tokens of the prompt and the reply. */
    int64_t repeat_window;    /* Of those, only the last so many; 0 is all. */
    double presence_penalty;  /* Taken off the logit of each token that the reply has. */
    double frequency_penalty; /* The same, for each time that the reply has it. */
    int64_t seed;             /* -1 is a new one for each request. */
    uint64_t reserved[4];
};

struct anelm_device {
    const char *backend;     /* Never "auto". On Core ML's route "coreml", which may be the CPU. */
    const char *description; /* What does the arithmetic. */
    const char *reason;      /* Why "auto" chose it, or NULL. */
};

struct anelm_info {
    const char *folder, *family;
    int64_t vocabulary, context, context_limit;
    bool has_chat_template;
    const struct anelm_sampling
        *suggested; /* The defaults, as generation_config.json amends them. */

    /* Zero until the model is loaded. */
    const struct anelm_device *prefill, *decode;
    bool compiled; /* False if it came from the disk cache. */
    double activation_peak, stream_scale;
    int64_t weight_bytes; /* As they are stored. */
};

/* Lives as long as the model, and is kept up to date. NULL for a NULL model. */
const struct anelm_info *anelm_get_info(const struct anelm_model *model);

/* The names that a request may choose: ANELM_NO_ADAPTER, and then the adapters in the order given.
 * They live as long as the model. NULL past the last. */
const char *anelm_adapter_name(const struct anelm_model *model, size_t index);

/* Puts one more adapter, spelt as in anelm_options, on the device, unless it is there already. It
 * compiles nothing, so the options must have left room. `out_name` may be NULL. */
enum anelm_status anelm_add_adapter(struct anelm_model *model, const char *adapter,
                                    const char **out_name, struct anelm_error *err);

/* Prompts */

struct anelm_message {
    const char *role; /* "system", "user", "assistant", or whatever else the template knows. */
    const char *content;
};

/* Give one of `text`, `tokens`, `messages` and `messages_json`, and leave the rest zero. */
struct anelm_prompt {
    const char *text;  /* Special tokens that it spells out become their ids. */
    size_t text_bytes; /* 0 takes the text up to its terminator. */
    bool no_special;   /* Leaves out the tokens that the tokenizer adds, such as a leading <s>. */

    const int32_t *tokens;
    size_t token_count;

    /* These go through the chat template. Special tokens that they spell out stay text. */
    const struct anelm_message *messages;
    size_t message_count;
    const char *messages_json;  /* A list of objects, for messages with more than a content. */
    const char *tools_json;     /* A list, or NULL. */
    const char *variables_json; /* An object such as {"enable_thinking": false}, or NULL. */
    uint64_t reserved[4];
};

/* The ids that the model would read. They are valid until the next anelm_tokenize. */
enum anelm_status anelm_tokenize(struct anelm_model *model, const struct anelm_prompt *prompt,
                                 const int32_t **out_tokens, size_t *out_count,
                                 struct anelm_error *err);

/* Their text, special tokens included, with a terminator. It is valid until the next
 * anelm_detokenize. `out_bytes` may be NULL. */
enum anelm_status anelm_detokenize(struct anelm_model *model, const int32_t *tokens, size_t count,
                                   const char **out_text, size_t *out_bytes,
                                   struct anelm_error *err);

/* Generating */

#define ANELM_MAX_TOP_LOGPROBS 20

struct anelm_token {
    int32_t id;
    double logprob;    /* By the model's own logits, before any sampling; 0 unless requested. */
    const char *bytes; /* With a terminator. They may be part of a character. */
    size_t size_bytes;
};

/* Valid during the call of the callback. Unless it cancels, the pieces add up to the reply. */
struct anelm_piece {
    /* Whole characters, with a terminator; often none. What may be the start of a stop string is
     * held back until it proves not to be, or the reply ends. */
    const char *text;
    size_t text_bytes;
    const struct anelm_token *token; /* The one just chosen, or NULL. */
    const struct anelm_token *top;   /* The likeliest in its place, from the likeliest down. */
    size_t top_count;
    bool ends_text; /* The token is the model's end of a text or of a turn, and adds no text. */
};

/* Is called for each new token. It is also called with no token between the parts of a long prompt.
 * Returning false cancels the request. It must not run the model. */
typedef bool anelm_callback(void *user, const struct anelm_piece *piece);

struct anelm_request {
    struct anelm_prompt prompt; /* An empty text stands for the model's start token. */
    struct anelm_sampling sampling;
    const char
        *adapter; /* By name. NULL is the first of anelm_options.adapters, if there is one. */
    int64_t max_tokens;
    const char *const *stops; /* The text ends before the first of these to appear. */
    size_t stop_count;
    bool ignore_eos; /* Goes on past an end-of-text token. */
    bool logprobs;
    int top_logprobs; /* Up to ANELM_MAX_TOP_LOGPROBS. */

    /* What a prompt shares with the last request, under the same adapter, is not run again. It is
     * reused in whole blocks, so that the reply is the same to the bit as it would be alone. This
     * reuses every shared token, the last reply's too: quicker, but the rounding then depends on
     * what came before. */
    bool reuse_all;

    anelm_callback *callback; /* Optional. */
    void *user;
    uint64_t reserved[8];
};

/* No prompt, no limit on tokens, and the likeliest token each time. */
struct anelm_request anelm_default_request(void);

enum anelm_finish {
    ANELM_END_OF_TEXT = 0,
    ANELM_STOP_STRING = 1,
    ANELM_MAX_TOKENS = 2,
    ANELM_CONTEXT_FULL = 3,
    ANELM_CANCELLED = 4,
};

struct anelm_reply {
    const char *text; /* Without special tokens, and with a terminator. */
    size_t text_bytes;
    enum anelm_finish finish;
    const int32_t *prompt_tokens, *tokens; /* The new ones include the one that ended the text. */
    size_t prompt_token_count, token_count;
    int64_t seed;

    size_t reused_tokens;                 /* Of the prompt, which were not run again. */
    size_t prefill_tokens, decode_tokens; /* Those that went through the model. */
    double prefill_seconds, decode_seconds;
    uint64_t decode_dispatches;
    int64_t cache_capacity; /* The tokens that the KV cache has grown to hold. */
};

/* The reply is valid until the next anelm_generate. `out_reply` may be NULL. A request that is
 * cancelled is no failure, and after a failure the model takes further requests. */
enum anelm_status anelm_generate(struct anelm_model *model, const struct anelm_request *request,
                                 const struct anelm_reply **out_reply, struct anelm_error *err);

/* Gives the log-probability of each token but the first, after those before it: count - 1 numbers.
 * `adapter` is as in a request. */
enum anelm_status anelm_score(struct anelm_model *model, const char *adapter, const int32_t *tokens,
                              size_t count, double *out_logprobs, struct anelm_error *err);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
