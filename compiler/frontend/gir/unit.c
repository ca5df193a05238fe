/* Reads a file and its imports, and enters their funcs and params under their names. */
#include "compiler/frontend/gir/unit.h"

#include "compiler/frontend/gir/call.h"
#include "compiler/frontend/gir/library.h"
#include "compiler/frontend/gir/parse.h"
#include "ir/limits.h"
#include "ir/support/encoding.h"

#include <stdlib.h>

enum { MAX_IMPORT_DEPTH = 100 };

/* A file whose imports are being read. */
struct importer {
    const struct ir_source *source;
    const char *identity;
    const struct importer *parent;
    struct ir_loc site; /* Of its own `import` line, in the parent. */
    int depth;
};

static void declare_items(struct gir_unit *unit, const struct importer *file,
                          const struct gir_node *items);

const struct ir_source *gir_add_source(struct gir_unit *unit, const char *path, const char *text,
                                       size_t size_bytes)
{
    bool fits = size_bytes <= IR_MAX_GIR_BYTES;
    size_t skipped = ir_byte_order_mark_size(text, size_bytes);
    size_bytes -= skipped;

    const char *copy = fits ? ir_arena_strndup(unit->sources, text + skipped, size_bytes) : NULL;
    const struct ir_source *source = ir_source_create(unit->sources, path, copy, size_bytes);
    if (!fits)
        ir_report(&unit->reporter.diags, IR_ERROR, (struct ir_loc){.source = source},
                  "this is larger than the limit of %d MiB for GIR", IR_MAX_GIR_BYTES >> 20);
    else if (!copy || !source)
        gir_out_of_memory(&unit->reporter);
    else if (!memchr(copy, '\n', size_bytes) && memchr(copy, '\r', size_bytes))
        ir_report(&unit->reporter.diags, IR_ERROR, (struct ir_loc){.source = source},
                  "lines end in a carriage return alone; save this with LF or CRLF");
    else
        return source;
    return NULL;
}

static struct ir_loc locate(struct gir_place place)
{
    return gir_locate(place.source, place.node->offset, 0);
}

static void report_second(struct gir_unit *unit, const char *what, struct gir_place second,
                          struct gir_place first)
{
    ir_report(&unit->reporter.diags, IR_ERROR, locate(second), "there is already a %s named '%s'",
              what, second.node->symbol->name);
    ir_report(&unit->reporter.diags, IR_NOTE, locate(first), "the first one is here");
}

static void declare_param(struct gir_unit *unit, struct gir_place place)
{
    struct gir_meanings *meanings = gir_meanings(unit, place.node->symbol);
    struct gir_param *param = ir_arena_alloc(&unit->arena, sizeof *param);
    if (!meanings || !param || !ir_vec_push(&unit->params, param)) {
        gir_out_of_memory(&unit->reporter);
        return;
    }
    param->declared = place;
    if (meanings->param)
        report_second(unit, "param", place, meanings->param->declared);
    else
        meanings->param = param;
}

static void check_formals(struct gir_unit *unit, struct gir_place func)
{
    uint32_t frame = ++unit->frame_count;
    gir_for_each (formal, func.node->first->next) {
        struct gir_symbol *symbol = formal->first->symbol;
        if (symbol->frame == frame)
            ir_report(&unit->reporter.diags, IR_ERROR, gir_locate(func.source, formal->offset, 0),
                      "there is already an argument named '%s'", symbol->name);
        symbol->frame = frame;
    }
}

static void declare_func(struct gir_unit *unit, struct gir_place place)
{
    struct gir_meanings *meanings = gir_meanings(unit, place.node->symbol);
    if (!meanings)
        gir_out_of_memory(&unit->reporter);
    else if (meanings->func.node)
        report_second(unit, "func", place, meanings->func);
    else
        meanings->func = place;
    check_formals(unit, place);
}

/* The same for every path to one file. NULL when memory runs out. */
static const char *identify(struct gir_unit *unit, const char *path)
{
    char *real = realpath(path, NULL);
    const char *identity = ir_arena_strdup(&unit->arena, real ? real : path);
    free(real);
    return identity;
}

static const char *find_in_memory(const struct gir_options *options, const char *name)
{
    for (size_t i = options->import_count; i-- > 0;)
        if (strcmp(options->imports[i].name, name) == 0)
            return options->imports[i].text;
    return NULL;
}

static bool report_cycle(struct gir_unit *unit, const struct importer *file, const char *name)
{
    const struct importer *start = file->parent;
    while (start && strcmp(start->identity, file->identity) != 0)
        start = start->parent;
    if (!start)
        return false;
    struct ir_diags *diags = &unit->reporter.diags;
    ir_report(diags, IR_ERROR, file->site, "import cycle: '%s' is already being imported", name);
    for (const struct importer *link = file->parent; link != start; link = link->parent)
        ir_report(diags, IR_NOTE, link->site, "'%s' is imported here", link->source->path);
    return true;
}

static const struct ir_source *read_import(struct gir_unit *unit, const char *path,
                                           struct ir_loc site)
{
    struct ir_file file;
    struct ir_error err;
    const char *file_path = strcmp(path, "-") == 0 ? "./-" : path;
    if (!ir_file_check_plain(file_path, &err) ||
        !ir_file_check_size(file_path, IR_MAX_GIR_BYTES, &err) ||
        !ir_file_read_text(&file, file_path, &err)) {
        ir_report(&unit->reporter.diags, IR_ERROR, site, "cannot import %s", err.message);
        return NULL;
    }
    const struct ir_source *source = gir_add_source(unit, path, file.bytes, file.size_bytes);
    ir_file_close(&file);
    return source;
}

/* Looks in memory, then beside the importing file, then in the library. Returns the path, or NULL
 * when memory runs out; `out_text` is NULL for a file that is still to be read. */
static const char *find_import(struct gir_unit *unit, const char *importer_path, const char *name,
                               const char **out_text)
{
    *out_text = find_in_memory(unit->options, name);
    const char *path = name;
    if (!*out_text && strchr(importer_path, '/'))
        path = ir_path_join(&unit->arena, ir_path_folder(&unit->arena, importer_path), name);
    if (*out_text || !path || ir_path_kind(path) != IR_PATH_MISSING)
        return path;
    *out_text = gir_library_find(name);
    return *out_text ? ir_path_join(&unit->arena, GIR_LIBRARY_FOLDER, name) : path;
}

static void import(struct gir_unit *unit, const struct importer *parent, const char *name,
                   struct ir_loc site)
{
    const char *text, *path = find_import(unit, parent->source->path, name, &text);
    const char *identity = text || !path ? path : identify(unit, path);
    struct importer file = {NULL, identity, parent, site, parent->depth + 1};
    if (!identity) {
        gir_out_of_memory(&unit->reporter);
        return;
    }
    if (report_cycle(unit, &file, name) || ir_map_get(&unit->files, identity))
        return;
    if (file.depth > MAX_IMPORT_DEPTH) {
        ir_report(&unit->reporter.diags, IR_ERROR, site, "imports are nested more than %d deep",
                  MAX_IMPORT_DEPTH);
        return;
    }
    unit->arena.failed |= !ir_map_put(&unit->files, identity, unit);
    file.source =
        text ? gir_add_source(unit, path, text, strlen(text)) : read_import(unit, path, site);
    struct gir_node *items;
    if (file.source && gir_parse(unit, file.source, &items))
        declare_items(unit, &file, items);
}

static void declare_items(struct gir_unit *unit, const struct importer *file,
                          const struct gir_node *items)
{
    gir_for_each (item, items) {
        struct gir_place place = {item, file->source};
        if (item->kind == GIR_PARAM)
            declare_param(unit, place);
        else if (item->kind == GIR_FUNC)
            declare_func(unit, place);
        else if (item->kind == GIR_IMPORT && item->first->kind == GIR_TEXT)
            import(unit, file, item->first->text, gir_locate(file->source, item->first->offset, 0));
        if ((item->kind == GIR_IMPORT || item->kind == GIR_GRAPH) && item->first->kind != GIR_TEXT)
            ir_report(&unit->reporter.diags, IR_ERROR, locate(place),
                      "this name cannot hold an expression; write '\\{' for a brace");
    }
}

static bool is_param(const struct gir_symbol *symbol, uint32_t frame)
{
    (void)frame;
    return symbol->meanings && symbol->meanings->param;
}

static void apply_defines(struct gir_unit *unit)
{
    for (size_t i = 0; i < unit->options->define_count; i++) {
        const struct gir_named_text *define = &unit->options->defines[i];
        const struct gir_symbol *symbol = gir_intern(unit, define->name, strlen(define->name));
        if (symbol && is_param(symbol, 0))
            symbol->meanings->param->override = define->text;
        else
            gir_report_unknown(&unit->reporter, (struct ir_loc){.source = unit->root},
                               gir_nearest(unit, define->name, is_param, 0),
                               "there is no param '%s' for -D to set", define->name);
    }
}

bool gir_unit_load(struct gir_unit *unit, const char *path, const char *text, size_t size_bytes)
{
    struct importer root = {.identity = identify(unit, path)};
    if (!root.identity || !gir_predefine(unit))
        return gir_out_of_memory(&unit->reporter);
    root.source = unit->root = gir_add_source(unit, path, text, size_bytes);
    struct gir_node *items;
    if (!root.source || !gir_parse(unit, root.source, &items))
        return false;
    unit->items = items;
    declare_items(unit, &root, items);
    if (gir_unit_can_run(unit))
        apply_defines(unit);
    return gir_unit_can_run(unit);
}

void gir_unit_fini(struct gir_unit *unit)
{
    gir_reporter_fini(&unit->reporter);
    ir_map_fini(&unit->files);
    ir_map_fini(&unit->types);
    free(unit->params.items);
    ir_arena_fini(&unit->arena);
}
