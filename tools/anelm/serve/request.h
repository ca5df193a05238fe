/* The body of a request for a completion, read into what libanelm takes. */
#ifndef TOOLS_ANELM_SERVE_REQUEST_H
#define TOOLS_ANELM_SERVE_REQUEST_H

#include "tools/anelm/serve/refusal.h"
#include "tools/lm/anelm.h"

/* What a request's `model` can name. */
struct served_model {
    const char *id, *adapter;
};

struct catalog {
    struct served_model *models; /* The first answers a request that names none. */
    size_t count;
    struct anelm_sampling sampling; /* For what a request leaves unsaid. */
    int64_t started;                /* In Unix time. */
};

struct completion_request {
    bool is_chat, streams, streams_usage;
    const struct served_model *model;
    struct anelm_request generation; /* With no callback. */
    struct ir_arena arena;
};

/* Finalize `out` whatever the result. */
bool request_read(struct completion_request *out, bool is_chat, const struct catalog *catalog,
                  const char *body, size_t size_bytes, struct refusal *refusal);
void request_fini(struct completion_request *request);

/* NULL, with a refusal that lists the choices, if there is none. */
const struct served_model *catalog_find(const struct catalog *catalog, const char *id,
                                        struct refusal *refusal);

#endif
