#include "passes/common/pass.h"

#include <stdlib.h>

void pass_context_fini(struct pass_context *cx)
{
    ir_arena_fini(&cx->scratch);
    free(cx->dying.items);
}

struct ir_op *pass_out_of_memory(struct pass_context *cx)
{
    cx->graph->arena.failed = true;
    return cx->graph->poison;
}

void *pass_alloc(struct pass_context *cx, size_t count, size_t item_bytes)
{
    /* Refusing cuts short the work that is left once the graph has failed. */
    void *items = cx->graph->arena.failed ? NULL : ir_arena_array(&cx->scratch, count, item_bytes);
    if (!items)
        pass_out_of_memory(cx);
    return items;
}

struct ir_op **pass_alloc_ops(struct pass_context *cx, size_t count)
{
    return pass_alloc(cx, count, sizeof(struct ir_op *));
}

void *pass_table_get(const struct pass_table *table, const struct ir_op *op)
{
    return op->id < table->capacity ? table->items[op->id] : NULL;
}

void pass_table_set(struct pass_context *cx, struct pass_table *table, const struct ir_op *op,
                    void *item)
{
    if (op->id >= table->capacity) {
        size_t capacity = cx->graph->op_id_limit + cx->graph->op_id_limit / 2;
        void **items = pass_alloc(cx, capacity, sizeof *items);
        if (!items)
            return;
        if (table->items)
            memcpy(items, table->items, table->capacity * sizeof *items);
        *table = (struct pass_table){items, capacity};
    }
    table->items[op->id] = item;
}

void pass_remark(struct pass_context *cx, struct ir_loc loc, const char *format, ...)
{
    if (!cx->options->diags->remarks)
        return;
    struct ir_text text = {0};
    va_list args;
    va_start(args, format);
    ir_text_vprintf(&text, format, args);
    va_end(args);
    ir_report(cx->options->diags, IR_REMARK, loc, "%s [%s]", ir_text_string(&text), cx->pass->name);
    ir_text_fini(&text);
}

bool pass_feeds_port(const struct ir_op *op)
{
    ir_for_each_use (use, op)
        if (use->user->opcode == IR_PORT_OUT)
            return true;
    return false;
}

void pass_erase(struct pass_context *cx, struct ir_op *op)
{
    cx->changed = true;
    for (; op; op = cx->dying.count ? cx->dying.items[--cx->dying.count] : NULL) {
        for (int i = 0; i < op->operand_count; i++) {
            struct ir_op *value = ir_operand(op, i);
            ir_use_set(&op->operands[i], NULL);
            if (!value->uses && value->opcode != IR_INPUT && !ir_vec_push(&cx->dying, value))
                pass_out_of_memory(cx);
        }
        ir_op_erase(op);
    }
}

void pass_replace(struct pass_context *cx, struct ir_op *old, struct ir_op *replacement)
{
    ir_replace(old, replacement);
    pass_erase(cx, old);
}

void pass_rewrite_region(struct pass_context *cx, struct ir_region *region, pass_rewriter *rewrite)
{
    struct ir_op *op = region->first;
    while (ir_walk_reaches(op, 1)) {
        uint32_t first_new_id = cx->graph->op_id_limit;
        struct ir_op *next = op->next;
        ir_build_before(cx->b, op);
        struct ir_op *replacement = op->uses ? rewrite(cx, op) : NULL;
        if (replacement == cx->graph->poison)
            return;
        if (replacement && replacement != op) {
            for (struct ir_op *built = op->prev; built && built->id >= first_new_id;
                 built = built->prev)
                next = built;
            pass_replace(cx, op, replacement);
        }
        op = next;
    }
}

void pass_rewrite(struct pass_context *cx, pass_rewriter *rewrite)
{
    for (struct ir_region *region = cx->graph->derived; region != cx->graph->outputs;
         region = region->next)
        pass_rewrite_region(cx, region, rewrite);
}
