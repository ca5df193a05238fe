#include "ir/target/departures.h"

#include <stdlib.h>

const char *ir_departure_place(struct ir_arena *arena, struct ir_loc loc)
{
    const char *path = loc.source ? loc.source->path : "";
    return loc.line ? ir_arena_printf(arena, "%s:%u:%u", path, loc.line, loc.column)
                    : ir_arena_strdup(arena, path);
}

void ir_departures_add(struct ir_departures *departures, const char *op_name, struct ir_loc loc,
                       enum ir_rule rule)
{
    struct ir_departure departure = {ir_arena_strdup(&departures->arena, op_name),
                                     ir_departure_place(&departures->arena, loc), rule};
    if (!departure.op_name || !departure.place || !ir_vec_push(&departures->list, departure))
        departures->arena.failed = true;
}

void ir_departures_fini(struct ir_departures *departures)
{
    free(departures->list.items);
    ir_arena_fini(&departures->arena);
    *departures = (struct ir_departures){0};
}
