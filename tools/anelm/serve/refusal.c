#include "tools/anelm/serve/refusal.h"

#include "tools/lm/tokenizer/utf8.h"

bool refuse(struct refusal *out, unsigned status, const char *code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    *out = (struct refusal){.status = status, .code = code};
    vsnprintf(out->message, sizeof out->message, format, args);
    va_end(args);
    return false;
}

bool refuse_field(struct refusal *out, const char *code, const char *field, const char *format, ...)
{
    char complaint[sizeof out->message];
    va_list args;
    va_start(args, format);
    vsnprintf(complaint, sizeof complaint, format, args);
    va_end(args);
    refuse(out, 400, code, "'%.60s' %s", field, complaint);
    snprintf(out->param, sizeof out->param, "%s", field);
    return false;
}

json_t *json_from_bytes(const char *bytes, size_t size_bytes)
{
    struct ir_text text = {0};
    for (size_t at = 0; at < size_bytes;) {
        size_t valid = utf8_valid_prefix(bytes + at, size_bytes - at);
        if (valid == utf8_size(bytes[at]))
            ir_text_append(&text, bytes + at, valid);
        else
            ir_text_puts(&text, UTF8_REPLACEMENT);
        at += valid ? valid : 1;
    }
    json_t *string = text.failed ? NULL : json_stringn(ir_text_string(&text), text.length);
    ir_text_fini(&text);
    return string;
}

json_t *refusal_json(const struct refusal *refusal)
{
    const char *type = refusal->status >= 500   ? "server_error"
                       : refusal->status == 429 ? "rate_limit_error"
                                                : "invalid_request_error";
    json_t *param =
        *refusal->param ? json_from_bytes(refusal->param, strlen(refusal->param)) : NULL;
    return json_pack("{s{so ss so? ss?}}", "error", "message",
                     json_from_bytes(refusal->message, strlen(refusal->message)), "type", type,
                     "param", param, "code", refusal->code);
}
