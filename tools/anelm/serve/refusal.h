/* An error as OpenAI's API gives it. */
#ifndef TOOLS_ANELM_SERVE_REFUSAL_H
#define TOOLS_ANELM_SERVE_REFUSAL_H

#include "ir/support/text.h"

#include <jansson.h>

struct refusal {
    unsigned status;  /* Of HTTP; 0 while nothing is wrong. */
    const char *code; /* Such as "model_not_found", or NULL. */
    char param[64];   /* The field at fault, or empty. */
    char message[2048];
};

/* Each returns false. The second is for a field of the request, and has the status 400. */
bool refuse(struct refusal *out, unsigned status, const char *code, const char *format, ...)
    IR_PRINTF(4, 5);
bool refuse_field(struct refusal *out, const char *code, const char *field, const char *format, ...)
    IR_PRINTF(4, 5);

json_t *refusal_json(const struct refusal *refusal);

/* Bytes that are not UTF-8, such as a token that is part of a character, become U+FFFD. */
json_t *json_from_bytes(const char *bytes, size_t size_bytes);

#endif
