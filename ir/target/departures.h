/* The ops of a model, as it was given, that the rules keep off the engine. */
#ifndef IR_TARGET_DEPARTURES_H
#define IR_TARGET_DEPARTURES_H

#include "ir/diag/diag.h"
#include "ir/support/vec.h"
#include "ir/target/target.h"

/* It outlasts the model's source, so its place is text. */
struct ir_departure {
    const char *op_name, *place;
    enum ir_rule rule;
};

struct ir_departures {
    bool known;            /* False until a model has been looked at. */
    size_t op_count;       /* Of those that run at each call, on the engine or not. */
    size_t crossing_count; /* Values that are made on one side and read on the other. */
    IR_VEC(struct ir_departure) list;
    struct ir_arena arena; /* `arena.failed` means that the list is incomplete. */
};

void ir_departures_add(struct ir_departures *departures, const char *op_name, struct ir_loc loc,
                       enum ir_rule rule);
void ir_departures_fini(struct ir_departures *departures);

/* "path:line:column", or the path alone in a binary file. NULL when memory runs out. */
const char *ir_departure_place(struct ir_arena *arena, struct ir_loc loc);

#endif
