#include "compiler/output/artifact/places.h"

#include <stdlib.h>

/* Copies the key. */
static size_t remember(struct artifact_places *p, struct ir_map *map, const void *key,
                       size_t key_bytes, size_t index)
{
    const void *copy = ir_arena_copy(p->arena, key, key_bytes);
    struct ir_map_entry *entry = copy ? ir_map_insert(map, copy, key_bytes) : NULL;
    if (entry)
        entry->value = ir_arena_copy(p->arena, &index, sizeof index);
    p->arena->failed |= !entry;
    return index;
}

static size_t source_index(struct artifact_places *p, const struct ir_source *source)
{
    size_t key_bytes = strlen(source->path) + 1;
    const size_t *index = ir_map_find(&p->source_indices, source->path, key_bytes);
    if (index)
        return *index;
    p->arena->failed |= !ir_vec_push(&p->sources, source->path);
    return remember(p, &p->source_indices, source->path, key_bytes, p->sources.count - 1);
}

/* The calls that a loop makes from one place are one call here. */
static size_t call_index(struct artifact_places *p, const struct ir_call *call)
{
    if (!call || !call->site.source)
        return IR_NO_CALL;
    uintptr_t address = (uintptr_t)call;
    const size_t *index = ir_map_find(&p->seen_calls, &address, sizeof address);
    if (index)
        return *index;
    size_t caller = call_index(p, call->site.call), source = source_index(p, call->site.source);
    size_t key[] = {caller, source, call->site.line, call->site.column};
    index = ir_map_find(&p->call_indices, key, sizeof key);
    size_t found = index ? *index : remember(p, &p->call_indices, key, sizeof key, p->calls.count);
    if (!index)
        p->arena->failed |=
            !ir_vec_push(&p->calls, (struct ir_manifest_call){call->callee, source, call->site.line,
                                                              call->site.column, caller});
    return remember(p, &p->seen_calls, &address, sizeof address, found);
}

static const char *keep(struct artifact_places *p, struct ir_text *text)
{
    p->arena->failed |= text->failed;
    return ir_arena_strdup(p->arena, ir_text_string(text));
}

void artifact_place_program(struct artifact_places *places, const struct mil_function *function,
                            struct ir_manifest_program *program)
{
    struct ir_locations locations = {0};
    struct ir_text calls = {0};
    struct ir_loc last = {0};
    size_t source = IR_NO_SOURCE, call = IR_NO_CALL;
    bool has_calls = false;
    mil_for_each_statement (statement, &function->body) {
        struct ir_loc loc = statement->loc;
        if (loc.source != last.source)
            source = loc.source ? source_index(places, loc.source) : IR_NO_SOURCE;
        ir_locations_add(&locations, source, loc.line, loc.column);
        ir_calls_add(&calls, &call, loc.call == last.call ? call : call_index(places, loc.call));
        has_calls |= call != IR_NO_CALL;
        last = loc;
    }
    program->locations = keep(places, &locations.text);
    program->calls = has_calls ? keep(places, &calls) : NULL;
    ir_text_fini(&locations.text);
    ir_text_fini(&calls);
}

void artifact_places_fini(struct artifact_places *places)
{
    free((void *)places->sources.items);
    free(places->calls.items);
    ir_map_fini(&places->source_indices);
    ir_map_fini(&places->call_indices);
    ir_map_fini(&places->seen_calls);
}
