// RUN: %self %root/testsuite/language/Inputs/every-op.gir
/* Every op that can stand in a weight's derivation comes back from its JSON with the same
 * attributes and type. */
#include "compiler/frontend/gir/gir.h"
#include "ir/build.h"
#include "ir/format/json.h"
#include "ir/manifest/graph_json.h"
#include "ir/support/file.h"
#include "testsuite/support/check.h"

#include <stdlib.h>

enum { MAX_OPERANDS = 16 };

/* In the op's own graph, where equal attributes are one pointer. */
static void round_trip(struct ir_graph *graph, const struct ir_op *op, uint32_t *positions)
{
    struct ir_op *operands[MAX_OPERANDS];
    REQUIRE(op->operand_count <= MAX_OPERANDS);
    for (int i = 0; i < op->operand_count; i++) {
        operands[i] = ir_operand(op, i);
        positions[operands[i]->id] = (uint32_t)i;
    }
    json_t *written = ir_op_to_json(op, positions);
    char *text = json_dumps(written, 0);
    json_t *json = json_loads(text, 0, NULL);
    struct ir_error err = {0};
    struct ir_op *copy =
        ir_static_op_from_json(graph, json, operands, (size_t)op->operand_count, &err);
    CHECK_STRING(copy && copy->attrs == op->attrs && copy->type == op->type ? text : err.message,
                 text);
    json_decref(written);
    json_decref(json);
    free(text);
}

int main(int argc, char **argv)
{
    struct ir_file file;
    REQUIRE(argc == 2 && ir_file_read(&file, argv[1], &(struct ir_error){0}));
    struct ir_graph *graph = gir_load_text(argv[1], file.bytes, file.size_bytes,
                                           &(struct gir_options){0}, &(struct ir_diags){0});
    REQUIRE(graph);
    uint32_t op_count = graph->op_id_limit, *positions = calloc(op_count, sizeof *positions);
    REQUIRE(positions);
    int tried = 0;
    ir_for_each_region (region, graph) {
        ir_for_each_op (op, region) {
            if (op->id >= op_count || !op->operand_count || op->opcode == IR_OUTPUT ||
                ir_opcode_is(op->opcode, IR_OP_PORT))
                continue;
            round_trip(graph, op, positions);
            tried++;
        }
    }
    CHECK(tried > 40);
    free(positions);
    ir_graph_destroy(graph);
    ir_file_close(&file);
    return check_status();
}
