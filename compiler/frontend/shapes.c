#include "compiler/frontend/shapes.h"

#include "ir/support/suggest.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* The size that a named dimension has been given, and by what. */
struct named_size {
    int64_t size;
    const char *origin;
};

struct resolver {
    const struct frontend_options *options;
    struct ir_map sizes; /* From names to struct named_size. */
    struct ir_arena arena;
};

static struct ir_loc file_of(const struct frontend_shape *shape)
{
    return (struct ir_loc){.source = shape->loc.source};
}

static const char *find_binding(const frontend_bindings *bindings, const char *name)
{
    for (size_t i = bindings->count; i-- > 0;)
        if (strcmp(bindings->items[i].name, name) == 0)
            return bindings->items[i].text;
    return NULL;
}

static bool parse_size(const char *text, int64_t *out_size)
{
    char *end;
    errno = 0;
    *out_size = strtoll(text, &end, 10);
    return end != text && !*end && !errno && *out_size >= 0 && *out_size <= IR_MAX_DIM;
}

/* As --shape takes it: 1x3xHx?. */
static const char *spell(struct resolver *r, const struct frontend_shape *shape)
{
    struct ir_text text = {0};
    for (int i = 0; i < shape->rank; i++) {
        ir_text_puts(&text, i ? "x" : "");
        if (shape->dims[i] == FRONTEND_UNKNOWN)
            ir_text_putc(&text, '?');
        else
            ir_text_int(&text, shape->dims[i]);
    }
    const char *kept = shape->rank == FRONTEND_UNKNOWN ? "?x?x..."
                       : shape->rank == 0              ? "a scalar"
                                          : ir_arena_strdup(&r->arena, ir_text_string(&text));
    ir_text_fini(&text);
    return kept ? kept : "?";
}

/* One size of a --shape: a number, or a name that -D or --sizes sets. */
static bool read_size(struct resolver *r, const struct frontend_shape *shape, const char *word,
                      int64_t *out_size)
{
    const char *defined = find_binding(&r->options->defines, word);
    if (parse_size(defined ? defined : word, out_size))
        return true;
    if (!defined && *word && !strchr("0123456789-+?", *word))
        ir_report(
            r->options->diags, IR_ERROR, file_of(shape),
            "the --shape of '%s' names the size '%s'; set it with -D %s=SIZE or --sizes %s=...",
            shape->input, word, word, word);
    else
        ir_report(r->options->diags, IR_ERROR, file_of(shape),
                  "the --shape of '%s' has the size '%s', which is not a whole number from 0 to %d",
                  shape->input, defined ? defined : word, IR_MAX_DIM);
    return false;
}

/* A name may hold an x, as `max_length` does, so the longest name that is defined wins. */
static size_t word_length(const struct resolver *r, const char *text)
{
    size_t length = strcspn(text, "x");
    for (size_t i = 0; i < r->options->defines.count; i++) {
        const char *name = r->options->defines.items[i].name;
        size_t name_length = strlen(name);
        if (name_length > length && ir_has_prefix(text, name) && strchr("x", text[name_length]))
            length = name_length;
    }
    return length;
}

static bool read_shape(struct resolver *r, const struct frontend_shape *shape, const char *text,
                       struct frontend_shape *out)
{
    *out = (struct frontend_shape){0};
    for (bool more = *text != '\0'; more; out->rank++) {
        size_t length = word_length(r, text);
        const char *word = ir_arena_strndup(&r->arena, text, length);
        if (out->rank == IR_MAX_RANK) {
            ir_report(r->options->diags, IR_ERROR, file_of(shape),
                      "the --shape of '%s' has more than %d axes", shape->input, IR_MAX_RANK);
            return false;
        }
        if (!word || !read_size(r, shape, word, &out->dims[out->rank]))
            return false;
        more = text[length] == 'x';
        text += length + more;
    }
    return true;
}

static bool name_size(struct resolver *r, const struct frontend_shape *shape, const char *name,
                      struct named_size given)
{
    const struct named_size *known = ir_map_get(&r->sizes, name);
    if (known && known->size != given.size) {
        ir_report(r->options->diags, IR_ERROR, file_of(shape),
                  "the dimension '%s' is %" PRId64 " by %s, but %" PRId64 " by %s", name,
                  known->size, known->origin, given.size, given.origin);
        return false;
    }
    void *kept = known || !given.origin ? NULL : ir_arena_copy(&r->arena, &given, sizeof given);
    return known || (kept && ir_map_put(&r->sizes, name, kept));
}

static bool take_dims(struct resolver *r, struct frontend_shape *shape, const int64_t *dims,
                      const char *origin)
{
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] != FRONTEND_UNKNOWN)
            continue;
        shape->dims[i] = dims[i];
        if (shape->dim_names[i] &&
            !name_size(r, shape, shape->dim_names[i], (struct named_size){dims[i], origin}))
            return false;
    }
    return true;
}

static bool apply_defines(struct resolver *r, const struct frontend_shape *shape)
{
    for (int i = 0; i < shape->rank; i++) {
        const char *name = shape->dims[i] == FRONTEND_UNKNOWN ? shape->dim_names[i] : NULL;
        const char *text = name ? find_binding(&r->options->defines, name) : NULL;
        struct named_size given = {.origin = "-D or --sizes"};
        if (text && !parse_size(text, &given.size)) {
            ir_report(r->options->diags, IR_ERROR, file_of(shape),
                      "the dimension '%s' must be a whole number from 0 to %d, found '%s'", name,
                      IR_MAX_DIM, text);
            return false;
        }
        if (text && !name_size(r, shape, name, given))
            return false;
    }
    return true;
}

static bool apply_flag(struct resolver *r, struct frontend_shape *shape)
{
    const char *text = find_binding(&r->options->shapes, shape->input);
    struct frontend_shape given;
    if (!text || !read_shape(r, shape, text, &given))
        return !text;
    if (shape->rank == FRONTEND_UNKNOWN) {
        shape->rank = given.rank;
        memcpy(shape->dims, given.dims, sizeof shape->dims);
    }
    bool fits = given.rank == shape->rank;
    for (int i = 0; fits && i < shape->rank; i++)
        fits = shape->dims[i] == FRONTEND_UNKNOWN || shape->dims[i] == given.dims[i];
    if (!fits)
        ir_report(r->options->diags, IR_ERROR, shape->loc,
                  "--shape makes '%s' %s, but the model declares it as %s", shape->input,
                  spell(r, &given), spell(r, shape));
    return fits && take_dims(r, shape, given.dims,
                             ir_arena_printf(&r->arena, "the --shape of '%s'", shape->input));
}

static bool check_flag_names(struct resolver *r, const struct frontend_shape *shapes, size_t count)
{
    for (size_t flag = 0; flag < r->options->shapes.count; flag++) {
        struct ir_suggestion suggestion = {.typed = r->options->shapes.items[flag].name};
        size_t i = 0;
        for (; i < count && strcmp(shapes[i].input, suggestion.typed) != 0; i++)
            ir_suggest(&suggestion, shapes[i].input);
        if (i < count)
            continue;
        struct ir_loc loc = count ? file_of(shapes) : (struct ir_loc){0};
        const char *likely = count == 1 ? shapes->input : suggestion.best;
        ir_report(r->options->diags, IR_ERROR, loc,
                  "--shape names '%s', which is not an input%s%s%s", suggestion.typed,
                  likely ? "; did you mean '" : "", likely ? likely : "", likely ? "'?" : "");
        return false;
    }
    return true;
}

/* Returns whether the shape is then whole. */
static bool fill_named(const struct resolver *r, struct frontend_shape *shape)
{
    bool whole = shape->rank != FRONTEND_UNKNOWN;
    for (int i = 0; i < shape->rank; i++) {
        const struct named_size *known =
            shape->dim_names[i] ? ir_map_get(&r->sizes, shape->dim_names[i]) : NULL;
        if (shape->dims[i] == FRONTEND_UNKNOWN && known)
            shape->dims[i] = known->size;
        whole &= shape->dims[i] != FRONTEND_UNKNOWN;
    }
    return whole;
}

static bool apply_flags(struct resolver *r, struct frontend_shape *shapes, size_t count)
{
    bool ok = check_flag_names(r, shapes, count);
    for (size_t i = 0; ok && i < count; i++)
        ok = apply_defines(r, &shapes[i]);
    for (size_t i = 0; ok && i < count; i++)
        ok = apply_flag(r, &shapes[i]);
    for (size_t i = 0; ok && i < count; i++)
        fill_named(r, &shapes[i]);
    return ok;
}

static void report_flexible(struct resolver *r, const struct frontend_shape *shape)
{
    struct ir_text defines = {0};
    bool all_named = shape->rank != FRONTEND_UNKNOWN;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] == FRONTEND_UNKNOWN && shape->dim_names[i])
            ir_text_printf(&defines, " -D %s=?", shape->dim_names[i]);
        else if (shape->dims[i] == FRONTEND_UNKNOWN)
            all_named = false;
    }
    ir_report(r->options->diags, IR_ERROR, shape->loc,
              "input '%s' has a flexible shape; add --shape %s=%s%s%s, with a size for each '?'",
              shape->input, shape->input, spell(r, shape), all_named ? " or" : "",
              all_named ? ir_text_string(&defines) : "");
    ir_text_fini(&defines);
}

static bool apply_default(struct resolver *r, struct frontend_shape *shape)
{
    if (fill_named(r, shape))
        return true;
    if (!shape->default_dims) {
        report_flexible(r, shape);
        return false;
    }
    if (!take_dims(r, shape, shape->default_dims,
                   ir_arena_printf(&r->arena, "the default shape of '%s'", shape->input)))
        return false;
    r->options->diags->dropped_last = false; /* This note follows no remark. */
    ir_report(
        r->options->diags, IR_NOTE, shape->loc,
        "input '%s' has a flexible shape, and takes its default of %s; --shape chooses another",
        shape->input, spell(r, shape));
    return true;
}

/* Those that name no size. */
static void apply_other_defines(const struct resolver *r, struct frontend_shape *shapes,
                                size_t count)
{
    for (size_t i = 0; i < r->options->defines.count; i++) {
        const char *name = r->options->defines.items[i].name;
        if (ir_map_get(&r->sizes, name) || frontend_shapes_mention(r->options, name))
            continue;
        size_t at = 0;
        while (at < count && !(shapes[at].can_be_set && strcmp(shapes[at].input, name) == 0))
            at++;
        if (at < count)
            shapes[at].value = r->options->defines.items[i].text;
        else
            ir_report(r->options->diags, IR_WARNING, file_of(shapes),
                      "no input has a flexible dimension named '%s', so setting it does nothing",
                      name);
    }
}

static bool resolve(struct frontend_shape *shapes, size_t count,
                    const struct frontend_options *options, bool with_defaults)
{
    struct resolver r = {.options = options};
    int errors_before = options->diags->error_count;
    bool applied = apply_flags(&r, shapes, count), ok = applied;
    if (applied && with_defaults && count)
        apply_other_defines(&r, shapes, count);
    for (size_t i = 0; applied && with_defaults && i < count; i++)
        ok &= apply_default(&r, &shapes[i]);
    if (!ok && options->diags->error_count == errors_before)
        ir_report(options->diags, IR_ERROR, (struct ir_loc){0}, "out of memory");
    ir_map_fini(&r.sizes);
    ir_arena_fini(&r.arena);
    return ok;
}

bool frontend_shapes_mention(const struct frontend_options *options, const char *name)
{
    for (size_t i = 0; *name && i < options->shapes.count; i++) {
        const char *text = options->shapes.items[i].text;
        for (const char *at = strstr(text, name); at; at = strstr(at + 1, name))
            if ((at == text || at[-1] == 'x') && strchr("x", at[strlen(name)]))
                return true;
    }
    return false;
}

bool frontend_resolve_shapes(struct frontend_shape *shapes, size_t count,
                             const struct frontend_options *options)
{
    return resolve(shapes, count, options, true);
}

bool frontend_apply_shapes(struct frontend_shape *shapes, size_t count,
                           const struct frontend_options *options)
{
    return resolve(shapes, count, options, false);
}
