// RUN: %self
/* Puts a deliberately wrong pass among the real ones, and expects it to be the one that is named.
 */
#include "compiler/analysis/numerics.h"
#include "compiler/frontend/gir/gir.h"
#include "ir/diag/error.h"
#include "passes/pass.h"
#include "testsuite/support/check.h"

static const char text[] = "graph main(x: f16[1, 16, 1, 40]) {\n"
                           "  h = gelu(conv(rms_norm(x), weight(\"up\", f16[64, 16])))\n"
                           "  return y = x - conv(h, weight(\"down\", f16[16, 64]))\n"
                           "}\n";

static bool is_fresh_sub(const struct pass_context *cx, const struct ir_op *op)
{
    return op->opcode == IR_SUB && op->id < cx->first_new_id;
}

static struct ir_op *swap_operands(struct pass_context *cx, struct ir_op *op)
{
    return is_fresh_sub(cx, op) ? ir_binary(cx->b, IR_SUB, ir_operand(op, 1), ir_operand(op, 0))
                                : NULL;
}

static struct ir_op *negate_by(struct pass_context *cx, struct ir_op *op, double factor)
{
    if (!is_fresh_sub(cx, op))
        return NULL;
    struct ir_op *negative = ir_with_number(cx->b, IR_MUL, ir_operand(op, 1), factor);
    return ir_binary(cx->b, IR_ADD, ir_operand(op, 0), negative);
}

static struct ir_op *negate_rightly(struct pass_context *cx, struct ir_op *op)
{
    return negate_by(cx, op, -1);
}

static struct ir_op *negate_nearly(struct pass_context *cx, struct ir_op *op)
{
    return negate_by(cx, op, -0.97);
}

static struct ir_op *lose_last_column(struct pass_context *cx, struct ir_op *op)
{
    if (!is_fresh_sub(cx, op))
        return NULL;
    struct ir_op *most = ir_pad(cx->b, ir_slice(cx->b, ir_operand(op, 1), 3, 0, 39), 3, 0, 1, 0);
    return ir_binary(cx->b, IR_SUB, ir_operand(op, 0), most);
}

struct watch {
    struct numerics numerics;
    struct ir_diags diags;
};

static bool after(void *user, const struct pass_event *event)
{
    struct watch *watch = user;
    return numerics_after_pass(&watch->numerics, event, &watch->diags);
}

/* Runs the standard pipeline with one more pass halfway. */
static bool verify_with(pass_rewriter *rewrite, struct ir_error *err)
{
    const struct pass extra = {"extra", "", .rewrite = rewrite}, *passes[64];
    size_t count = 0;
    REQUIRE(pass_standard_pipeline.count < IR_COUNT_OF(passes));
    for (size_t i = 0; i < pass_standard_pipeline.count; i++) {
        if (i == pass_standard_pipeline.count / 2)
            passes[count++] = &extra;
        passes[count++] = pass_standard_pipeline.passes[i];
    }
    struct watch watch = {.diags = ir_diags_into_error(err)};
    struct ir_graph *graph = gir_load_text("mlp.gir", text, strlen(text), NULL, &watch.diags);
    REQUIRE(graph);
    struct pass_options options = {&(struct ir_target){0}, &watch.diags, .optimize = true,
                                   .after = after, .user = &watch};
    numerics_begin(&watch.numerics, graph, &watch.diags);
    bool ok = pass_run(graph, (struct pass_list){passes, count}, &options);
    CHECK_INT(watch.diags.warning_count, 0);
    numerics_fini(&watch.numerics);
    ir_graph_destroy(graph);
    return ok;
}

int main(void)
{
    struct ir_error err;
    CHECK(verify_with(negate_rightly, &err));

    pass_rewriter *const wrong[] = {swap_operands, negate_nearly, lose_last_column};
    for (size_t i = 0; i < IR_COUNT_OF(wrong); i++) {
        CHECK(!verify_with(wrong[i], &err));
        CHECK_CONTAINS(err.message, "pass 'extra' changes a result: ");
        CHECK_CONTAINS(err.message, "of the 640 elements of 'y' differ");
    }
    CHECK_CONTAINS(err.message, ", 39] was ");
    return check_status();
}
