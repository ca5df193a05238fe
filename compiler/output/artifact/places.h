/* Where each statement came from, as a manifest says it: its file, line and column, and the calls
 * of funcs that led there. */
#ifndef COMPILER_OUTPUT_ARTIFACT_PLACES_H
#define COMPILER_OUTPUT_ARTIFACT_PLACES_H

#include "ir/manifest/manifest.h"
#include "ir/support/vec.h"

/* Start it zeroed but for the arena, which also gathers the failures to allocate. */
struct artifact_places {
    struct ir_arena *arena;
    IR_VEC(const char *) sources;
    IR_VEC(struct ir_manifest_call) calls;
    struct ir_map source_indices, call_indices, seen_calls; /* Each to a size_t. */
};

/* Sets the program's `locations` and `calls`, and adds what they refer to. */
void artifact_place_program(struct artifact_places *places, const struct mil_function *function,
                            struct ir_manifest_program *program);

void artifact_places_fini(struct artifact_places *places);

#endif
