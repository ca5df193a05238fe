/* Merges ops that compute the same value. It stays within a region: reusing another program's
 * value would cost a port, which is dearer than most ops. Attributes are interned, so their
 * pointers stand for them. */
#include "passes/pass.h"

#include <stdlib.h>

struct slot {
    struct ir_op *op;
    uint64_t hash;
};

static uint64_t mix(uint64_t bits)
{
    bits *= UINT64_C(0x9e3779b97f4a7c15);
    return bits ^ bits >> 29;
}

static uint64_t hash_op(const struct ir_op *op)
{
    bool commutes = ir_opcode_is(op->opcode, IR_OP_COMMUTES);
    uint64_t hash = mix((uintptr_t)op->attrs + op->opcode);
    for (int i = 0; i < op->operand_count; i++)
        hash = (commutes ? hash : mix(hash)) + mix((uintptr_t)ir_operand(op, i));
    return mix(hash);
}

static bool same_value(const struct ir_op *a, const struct ir_op *b)
{
    if (a->opcode != b->opcode || a->attrs != b->attrs || a->operand_count != b->operand_count)
        return false;
    if (ir_opcode_is(a->opcode, IR_OP_COMMUTES) && ir_operand(a, 0) == ir_operand(b, 1))
        return ir_operand(a, 1) == ir_operand(b, 0);
    for (int i = 0; i < a->operand_count; i++)
        if (ir_operand(a, i) != ir_operand(b, i))
            return false;
    return true;
}

static void merge_in(struct pass_context *cx, struct ir_region *region)
{
    size_t count = 0, capacity = 2;
    ir_for_each_op (op, region)
        count++;
    while (capacity < count + count / 2)
        capacity *= 2;
    struct slot *slots = calloc(capacity, sizeof *slots);
    if (!slots) {
        pass_out_of_memory(cx);
        return;
    }

    ir_for_each_op (op, region) {
        uint64_t hash = hash_op(op);
        size_t i = hash & (capacity - 1);
        while (slots[i].op && !(slots[i].hash == hash && same_value(slots[i].op, op)))
            i = (i + 1) & (capacity - 1);
        if (!slots[i].op) {
            slots[i] = (struct slot){op, hash};
            continue;
        }
        ir_replace(op, slots[i].op);
        ir_op_erase(op);
        cx->changed = true;
    }
    free(slots);
}

static void run(struct pass_context *cx)
{
    for (struct ir_region *region = cx->graph->sources; region != cx->graph->outputs;
         region = region->next)
        merge_in(cx, region);
}

const struct pass pass_cse = {"cse", "Merges ops of one program that compute the same value.",
                              .run = run};
