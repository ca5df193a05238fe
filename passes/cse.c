/* Merges ops that compute the same value. It stays within a region: reusing another program's
 * value would cost a port, which is dearer than most ops. Attributes are interned, so their
 * pointers stand for them. */
#include "passes/common/ports.h"
#include "passes/pass.h"

/* Equal ops have the same newest operand, and most ops are the first to have theirs. So a table
 * by that operand, which is read nearly in order, leaves few ops to be hashed. */
struct seen {
    struct ir_op **by_newest_operand;
    struct ir_map by_hash;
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

static struct ir_op *first_by_hash(struct pass_context *cx, struct seen *seen, struct ir_op *op)
{
    uint64_t hash = hash_op(op);
    const void *key = ir_arena_copy(&cx->scratch, &hash, sizeof hash);
    struct ir_map_entry *entry = key ? ir_map_insert(&seen->by_hash, key, sizeof hash) : NULL;
    if (!entry) {
        pass_out_of_memory(cx);
        return op;
    }
    if (!entry->value || !same_value(entry->value, op))
        entry->value = op;
    return entry->value;
}

/* The first op of its region that has the same value, which may be itself. */
static struct ir_op *first_equal(struct pass_context *cx, struct seen *seen, struct ir_op *op)
{
    uint32_t newest = 0;
    for (int i = 0; i < op->operand_count; i++)
        if (ir_operand(op, i)->id > newest)
            newest = ir_operand(op, i)->id;
    struct ir_op **first = &seen->by_newest_operand[newest];
    if (!*first || (*first)->region != op->region)
        *first = op;
    return *first == op || same_value(*first, op) ? *first : first_by_hash(cx, seen, op);
}

static void run(struct pass_context *cx)
{
    struct seen seen = {.by_newest_operand = pass_alloc_ops(cx, cx->graph->op_id_limit)};
    for (struct ir_region *region = cx->graph->sources;
         seen.by_newest_operand && region != cx->graph->outputs; region = region->next) {
        ir_for_each_op (op, region) {
            struct ir_op *first = first_equal(cx, &seen, op);
            /* Each port needs an op of its own. */
            if (first != op && !(pass_is_copy(op) && pass_feeds_port(op))) {
                ir_replace(op, first);
                ir_op_erase(op);
                cx->changed = true;
            }
        }
        ir_map_fini(&seen.by_hash);
    }
}

const struct pass pass_cse = {"cse", "Merges ops of one program that compute the same value.",
                              .run = run};
