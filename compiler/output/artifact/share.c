/* Lets identical programs share a function, so that the engine compiles it once. Layers of one
 * shape are identical when their weights are inputs; those with blobs of their own never are.
 *
 * Types and attributes are interned, so their addresses can stand for them. The addresses decide
 * only which programs are equal, and leave no trace in the output. */
#include "compiler/output/artifact/internal.h"

#include <stdlib.h>

static void add_word(struct ir_text *signature, uintptr_t word)
{
    ir_text_append(signature, (const char *)&word, sizeof word);
}

/* `positions` is scratch space, by op id. A position is odd, and so unlike any address. */
static void sign(const struct ir_region *region, uintptr_t *positions, struct ir_text *signature)
{
    uintptr_t position = 1;
    add_word(signature, region->kind);
    ir_for_each_op (op, region) {
        positions[op->id] = position += 2;
        add_word(signature, op->opcode);
        add_word(signature, (uintptr_t)op->operand_count);
        add_word(signature, (uintptr_t)op->type);
        /* What lies beyond a port is the manifest's affair. */
        if (ir_opcode_is(op->opcode, IR_OP_PORT)) {
            const char *name =
                op->opcode == IR_PORT_IN ? op->attrs->port_in.name : op->attrs->port_out.name;
            ir_text_append(signature, name, strlen(name) + 1);
        } else {
            add_word(signature, (uintptr_t)op->attrs);
        }
        for (int i = 0; op->opcode != IR_PORT_IN && i < op->operand_count; i++) {
            const struct ir_op *operand = ir_operand(op, i);
            if (operand->region == region)
                add_word(signature, positions[operand->id]);
            else
                add_word(signature, operand->opcode == IR_CONST ? (uintptr_t)operand->attrs
                                                                : (uintptr_t)operand);
        }
    }
}

static bool find_repeats(struct artifact *a, struct artifact_unit *unit)
{
    uintptr_t *positions = calloc(unit->graph->op_id_limit + 1, sizeof *positions);
    struct ir_text signature = {0};
    struct ir_map firsts = {0};
    bool ok = positions != NULL;
    for (size_t i = 0; ok && i < unit->programs.count; i++) {
        struct artifact_program *program = &unit->programs.items[i];
        signature.length = 0;
        sign(program->region, positions, &signature);
        const char *key =
            ir_arena_strdup(&a->arena, ir_digest_of(signature.bytes, signature.length).hex);
        const struct artifact_program *first = key ? ir_map_get(&firsts, key) : NULL;
        if (first)
            program->function = first->function;
        ok = key && !signature.failed && (first || ir_map_put(&firsts, key, program));
    }
    ir_map_fini(&firsts);
    ir_text_fini(&signature);
    free(positions);
    return ok;
}

bool artifact_share_functions(struct artifact *a, struct artifact_unit *unit)
{
    const struct mil_function *function = unit->mil->functions;
    ir_for_each_region (region, unit->graph) {
        if (!ir_region_is_program(region))
            continue;
        if (!ir_vec_push(&unit->programs, (struct artifact_program){region, function, function}))
            return ir_fail_memory(&a->err);
        function = function->next;
    }
    if (unit->programs.count > 1 && !find_repeats(a, unit))
        return ir_fail_memory(&a->err);

    struct mil_function **link = &unit->mil->functions;
    for (size_t i = 0; i < unit->programs.count; i++) {
        if (unit->programs.items[i].function == *link)
            link = &(*link)->next;
        else
            *link = (*link)->next;
    }
    return true;
}
