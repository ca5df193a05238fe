/* Leaves the ops of an imported function to placement. */
#include "compiler/frontend/place/place.h"

#include "compiler/frontend/mil/file.h"
#include "ir/diag/error.h"

void foreign_place_ops(const struct mil_import *import)
{
    struct ir_error err;
    struct ir_diags diags = ir_diags_into_error(&err);
    import->body->loose = true;
    place_graph(import->graph, NULL, &diags);
}
