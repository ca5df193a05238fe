/* What reading and writing a manifest share, and its source locations. */
#include "ir/manifest/manifest.h"

#include "ir/mil/text/print.h"
#include "ir/support/file.h"

#include <stdlib.h>

const char *const ir_device_names[] = {"host", "engine", NULL};
const char *const ir_step_names[] = {"run", "join", "part", "load", NULL};
const char *const ir_weight_origin_names[] = {"unbound", "init", "checkpoint", NULL};

char *ir_manifest_path(struct ir_arena *arena, const char *mil_path)
{
    size_t length = strlen(mil_path) - (ir_path_has_suffix(mil_path, ".mil") ? strlen(".mil") : 0);
    return ir_arena_printf(arena, "%.*s.json", (int)length, mil_path);
}

char *ir_manifest_pending_path(struct ir_arena *arena, const char *manifest_path)
{
    char *target = manifest_path ? ir_path_behind_link(manifest_path) : NULL;
    char *pending = target ? ir_arena_printf(arena, "%s.new", target) : NULL;
    free(target);
    return pending;
}

bool ir_manifest_has_digest(const struct ir_manifest *manifest, const char *text, size_t size_bytes)
{
    return strcmp(ir_digest_of(text, size_bytes).hex, manifest->mil_digest.hex) == 0;
}

/* An editor or git may have changed the white space, so the text gets a second chance as anec
 * would print it. */
bool ir_manifest_check_mil(const struct ir_manifest *manifest, const struct mil_program *program,
                           struct ir_error *err)
{
    const struct ir_source *source = program->loc.source;
    if (ir_manifest_has_digest(manifest, source->text, source->size_bytes))
        return true;
    struct ir_text printed = {0};
    mil_print(&printed, program);
    bool matches =
        !printed.failed && ir_manifest_has_digest(manifest, printed.bytes, printed.length);
    ir_text_fini(&printed);
    return matches ||
           ir_fail(err,
                   "%s: the text does not match the digest in its manifest: it was edited, or "
                   "the two come from different compiles; compile again",
                   source->path);
}

bool *ir_manifest_needed_ops(const struct ir_manifest *manifest)
{
    bool *needed = calloc(manifest->derivation->op_id_limit + 1, sizeof *needed);
    if (!needed)
        return NULL;
    for (size_t i = 0; i < manifest->entry_count; i++) {
        if (manifest->entries[i].op)
            needed[manifest->entries[i].op->id] = true;
    }
    ir_for_each_op_reverse (op, manifest->derivation->derived) {
        for (int i = 0; needed[op->id] && i < op->operand_count; i++)
            needed[ir_operand(op, i)->id] = true;
    }
    return needed;
}

void ir_manifest_fini(struct ir_manifest *manifest)
{
    if (manifest->derivation)
        ir_graph_destroy(manifest->derivation);
    ir_arena_fini(&manifest->arena);
    *manifest = (struct ir_manifest){0};
}

void ir_manifests_destroy(struct ir_manifest *manifests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ir_manifest_fini(&manifests[i]);
    free(manifests);
}

/* A statement is "-" if it has no place, "=" if it has the last place given, and otherwise
 * "LINE:COLUMN;", with "SOURCE@" in front where the file changes. */
void ir_locations_add(struct ir_locations *locations, size_t source, uint32_t line, uint32_t column)
{
    struct ir_text *text = &locations->text;
    if (source == IR_NO_SOURCE || (locations->has_place && source == locations->source &&
                                   line == locations->line && column == locations->column)) {
        ir_text_putc(text, source == IR_NO_SOURCE ? '-' : '=');
        return;
    }
    if (source != locations->source) {
        ir_text_int(text, (int64_t)source);
        ir_text_putc(text, '@');
    }
    ir_text_int(text, line);
    ir_text_putc(text, ':');
    ir_text_int(text, column);
    ir_text_putc(text, ';');
    locations->has_place = true;
    locations->source = source;
    locations->line = line;
    locations->column = column;
}

/* Returns what follows the place, or NULL if the text is not one. */
static const char *read_place(const char *at, size_t *source, struct ir_place *place)
{
    char *end;
    unsigned long number = strtoul(at, &end, 10);
    if (*end == '@') {
        *source = number;
        number = strtoul(end + 1, &end, 10);
    }
    if (*end != ':')
        return NULL;
    place->line = (uint32_t)number;
    place->column = (uint32_t)strtoul(end + 1, &end, 10);
    return *end == ';' ? end + 1 : NULL;
}

/* A statement is "-" outside any call, "=" if it is like the last, and otherwise "INDEX;". */
void ir_calls_add(struct ir_text *calls, size_t *last, size_t call)
{
    if (call != *last && call != IR_NO_CALL)
        ir_text_int(calls, (int64_t)call);
    ir_text_puts(calls, call == *last ? "=" : call == IR_NO_CALL ? "-" : ";");
    *last = call;
}

static void read_call(const struct ir_manifest *manifest, struct ir_location_reader *reader)
{
    const char *at = reader->calls;
    if (!at || *at == '=') {
        reader->calls = at ? at + 1 : NULL;
        return;
    }
    char *end = (char *)at;
    unsigned long index = *at == '-' ? 0 : strtoul(at, &end, 10);
    bool is_call = *end == ';' && index < manifest->call_count;
    reader->last.call = is_call ? &manifest->calls[index] : NULL;
    reader->calls = is_call ? end + 1 : *at == '-' ? at + 1 : NULL;
}

struct ir_place ir_call_site(const struct ir_manifest *manifest,
                             const struct ir_manifest_call *call)
{
    return (struct ir_place){manifest->sources[call->source], call->line, call->column,
                             call->caller == IR_NO_CALL ? NULL : &manifest->calls[call->caller]};
}

bool ir_locations_next(const struct ir_manifest *manifest, struct ir_location_reader *reader,
                       struct ir_place *out)
{
    const char *at = reader->at;
    if (!at)
        return false;
    read_call(manifest, reader);
    reader->at = *at == '-' || *at == '=' ? at + 1 : read_place(at, &reader->source, &reader->last);
    if (!reader->at || *at == '-' || (*at == '=' && !reader->last.path) ||
        reader->source >= manifest->source_count)
        return false;
    reader->last.path = manifest->sources[reader->source];
    *out = reader->last;
    return true;
}
