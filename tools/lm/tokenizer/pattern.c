#include "tools/lm/tokenizer/pattern.h"

#include "ir/support/text.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

/* Unicode's White_Space and its complement. PCRE2's own \s also takes U+180E. */
#define SPACE "\\t-\\r\\x85\\p{Z}"
#define NOT_SPACE                                                                          \
    "\\x00-\\x08\\x0e-\\x1f!-\\x84\\x86-\\x9f\\xa1-\\x{167f}\\x{1681}-\\x{1fff}\\x{200b}-" \
    "\\x{2027}\\x{202a}-\\x{202e}\\x{2030}-\\x{205e}\\x{2060}-\\x{2fff}\\x{3001}-\\x{10ffff}"

struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
};

/* The length of the construct at `at` if it means something else to PCRE2, and otherwise 0. */
static size_t foreign_construct(const char *at, bool in_class)
{
    if (at[0] == '\\' && at[1] && strchr("wWbBhHvVQ", at[1]))
        return 2;
    if (at[0] == '\\' && (at[1] == 'p' || at[1] == 'P')) {
        size_t length = strcspn(at, "}") + 1;
        return length > strlen("\\p{Lu}") ? length : 0; /* Only general categories agree. */
    }
    if (in_class)
        return at[0] == '[' ? 1 : strncmp(at, "&&", 2) == 0 ? 2 : 0;
    if (at[0] == '{') {
        size_t end = 1 + strspn(at + 1, "0123456789,");
        return at[1] == ',' || strncmp(at + end, "}+", 2) == 0 ? end + 2 : 0;
    }
    return strncmp(at, "(?m", 3) == 0 ? 3 : 0;
}

static bool translate(const char *regex, struct ir_text *out, struct ir_error *err)
{
    bool in_class = false;
    for (const char *at = regex; *at;) {
        size_t foreign = foreign_construct(at, in_class);
        if (foreign)
            return ir_fail(err, "'%.*s' in the regex '%s' is not implemented", (int)foreign, at,
                           regex);
        size_t length = at[0] == '\\' && at[1] ? 2 : 1;
        if (strncmp(at, "\\s", 2) == 0)
            ir_text_puts(out, in_class ? SPACE : "[" SPACE "]");
        else if (strncmp(at, "\\S", 2) == 0)
            ir_text_puts(out, in_class ? NOT_SPACE : "[^" SPACE "]");
        else
            ir_text_append(out, at, length);
        in_class = *at == '[' || (in_class && *at != ']');
        at += length;
    }
    return !out->failed || ir_fail_memory(err);
}

static struct pattern *compile(const char *source, uint32_t options, struct ir_error *err)
{
    int failure;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED, options | PCRE2_UTF,
                                     &failure, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR message[256];
        pcre2_get_error_message(failure, message, sizeof message);
        ir_error_set(err, "invalid regex: %s", (const char *)message);
        return NULL;
    }
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); /* Where it fails, matching is only slower. */

    struct pattern *pattern = malloc(sizeof *pattern);
    if (pattern)
        *pattern = (struct pattern){code, pcre2_match_data_create(1, NULL),
                                    pcre2_match_context_create(NULL)};
    else
        pcre2_code_free(code);
    if (!pattern || !pattern->match || !pattern->limits) {
        pattern_destroy(pattern);
        ir_error_set(err, "out of memory");
        return NULL;
    }
    pcre2_set_match_limit(pattern->limits, UINT32_MAX); /* One word may be megabytes long. */
    return pattern;
}

struct pattern *pattern_from_regex(const char *regex, struct ir_error *err)
{
    struct ir_text source = {0};
    struct pattern *pattern = NULL;
    if (translate(regex, &source, err))
        pattern = compile(ir_text_string(&source), PCRE2_UCP | PCRE2_MULTILINE, err);
    ir_text_fini(&source);
    return pattern;
}

struct pattern *pattern_from_string(const char *string, struct ir_error *err)
{
    return compile(string, PCRE2_LITERAL, err);
}

void pattern_destroy(struct pattern *pattern)
{
    if (!pattern)
        return;
    pcre2_code_free(pattern->code);
    pcre2_match_data_free(pattern->match);
    pcre2_match_context_free(pattern->limits);
    free(pattern);
}

static int search(const struct pattern_scan *scan, uint32_t options)
{
    /* An empty match counts, but not where the last match ended. */
    options |= PCRE2_NO_UTF_CHECK | (scan->matched ? PCRE2_NOTEMPTY_ATSTART : 0);
    return pcre2_match(scan->pattern->code, (PCRE2_SPTR)scan->text, scan->length, scan->end,
                       options, scan->pattern->match, scan->pattern->limits);
}

bool pattern_next(struct pattern_scan *scan)
{
    scan->begin = scan->end;
    if (!scan->match_waits) {
        if (scan->end == scan->length)
            return false;
        int result = search(scan, 0);
        if (result == PCRE2_ERROR_JIT_STACKLIMIT)
            result = search(scan, PCRE2_NO_JIT);
        if (result < 0) {
            scan->end = scan->length;
            scan->matched = false;
            scan->failed = result != PCRE2_ERROR_NOMATCH;
            return !scan->failed;
        }
        const PCRE2_SIZE *match = pcre2_get_ovector_pointer(scan->pattern->match);
        scan->end = match[0];
        scan->match_end = match[1];
    }
    scan->match_waits = scan->end > scan->begin;
    scan->matched = !scan->match_waits;
    if (scan->matched)
        scan->end = scan->match_end;
    return true;
}
