#include "tools/anec/expect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const directives[] = {
    [ANEC_ERROR] = "expected-error",
    [ANEC_WARNING] = "expected-warning",
    [ANEC_REMARK] = "expected-remark",
    [ANEC_NOTE] = "expected-note",
};

enum { BELOW = -1, MAX_DISTANCE = 1 << 30 };

struct reading {
    struct expectations *all;
    long line, last_plain_line;
    size_t first_unplaced; /* Those from here on may be waiting for the line below. */
};

static bool skip(const char **at, const char *word)
{
    bool found = strncmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

static bool read_place(const struct reading *r, const char **at, long *out_line)
{
    *out_line = r->line;
    if (!skip(at, "@"))
        return true;
    if (skip(at, "*")) {
        *out_line = 0;
    } else if (skip(at, "above")) {
        *out_line = r->last_plain_line;
    } else if (skip(at, "below")) {
        *out_line = BELOW;
    } else {
        char *end;
        long number = strtol(*at, &end, 10);
        if (end == *at || number > MAX_DISTANCE || number < -MAX_DISTANCE)
            return false;
        *out_line = **at == '+' || **at == '-' ? r->line + number : number;
        *at = end;
        return *out_line > 0;
    }
    return true;
}

/* Returns where the directive ends, or NULL if it is malformed. */
static const char *read_directive(struct reading *r, enum anec_severity severity, const char *at)
{
    struct expectation expectation = {.severity = severity, .comment_line = r->line};
    at += strspn(at, " ");
    if (!read_place(r, &at, &expectation.line))
        return NULL;
    at += strspn(at, " ");
    const char *end = skip(&at, "{{") ? strstr(at, "}}") : NULL;
    if (!end)
        return NULL;
    expectation.text = ir_arena_strndup(&r->all->arena, at, (size_t)(end - at));
    return expectation.text && ir_vec_push(&r->all->list, expectation) ? end : NULL;
}

static void read_line(struct reading *r, const char *line)
{
    const char *at = line + strcspn(line, "/#");
    size_t count_before = r->all->list.count;
    while (at && (at = strstr(at, "expected-"))) {
        size_t i = 0;
        while (i < IR_COUNT_OF(directives) && !skip(&at, directives[i]))
            i++;
        at = i < IR_COUNT_OF(directives) ? read_directive(r, (enum anec_severity)i, at) : at + 1;
        if (!at) {
            fprintf(stderr, "%s:%ld: error: write %s {{text}}, or %s@+1 {{text}}\n", r->all->path,
                    r->line, directives[i], directives[i]);
            r->all->failed = true;
        }
    }
    if (r->all->list.count > count_before && strspn(line, " \t") == strcspn(line, "/#"))
        return;
    r->last_plain_line = r->line;
    for (; r->first_unplaced < count_before; r->first_unplaced++)
        if (r->all->list.items[r->first_unplaced].line == BELOW)
            r->all->list.items[r->first_unplaced].line = r->line;
}

void expectations_read(struct expectations *all, const char *text, size_t size_bytes)
{
    struct reading r = {.all = all};
    char *line = ir_arena_strndup(&all->arena, text, size_bytes);
    all->failed |= !line;
    while (line) {
        char *newline = strchr(line, '\n');
        if (newline)
            *newline = '\0';
        r.line++;
        read_line(&r, line);
        line = newline ? newline + 1 : NULL;
    }
}

static bool is_at(const struct expectations *all, const struct expectation *expectation,
                  const struct anec_diagnostic *diagnostic)
{
    if (expectation->line == 0 || diagnostic->line == 0)
        return true;
    return expectation->line == (long)diagnostic->line && strcmp(diagnostic->path, all->path) == 0;
}

void expectations_match(struct expectations *all, const struct anec_diagnostic *diagnostic)
{
    for (size_t i = 0; i < all->list.count; i++) {
        struct expectation *expectation = &all->list.items[i];
        if (!expectation->met && expectation->severity == diagnostic->severity &&
            is_at(all, expectation, diagnostic) && strstr(diagnostic->message, expectation->text)) {
            expectation->met = true;
            return;
        }
    }
    if (diagnostic->severity == ANEC_ERROR || diagnostic->severity == ANEC_WARNING) {
        fprintf(stderr, "%sanec: error: that diagnostic was unexpected\n", diagnostic->text);
        all->failed = true;
    }
}

bool expectations_finish(struct expectations *all)
{
    bool ok = !all->failed;
    for (size_t i = 0; i < all->list.count; i++) {
        const struct expectation *expectation = &all->list.items[i];
        if (!expectation->met)
            fprintf(stderr, "%s:%ld: error: %s {{%s}} was not produced\n", all->path,
                    expectation->comment_line, directives[expectation->severity],
                    expectation->text);
        ok &= expectation->met;
    }
    free(all->list.items);
    ir_arena_fini(&all->arena);
    return ok;
}
