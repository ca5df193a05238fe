/* The compress pass divides a matrix by a scale for each row, and then rounds the quotients, to
 * whole numbers or to the entries of a table. */
#include "ir/weights/loss.h"

#include "ir/eval/moments.h"
#include "ir/weights/derive.h"

#include <math.h>
#include <stdlib.h>

struct rows {
    const struct ir_op *op;
    struct ir_tensor x, table, codes, moments;
    int64_t first;                  /* Among the scales. */
    const struct ir_tensor *scales; /* May be NULL. */
};

/* Writes a row as it was, and what rounding has changed. */
static void read_row(const struct rows *r, int64_t row, float *values, float *errors)
{
    int64_t columns = r->x.type.dims[1];
    float scale = r->scales ? (float)ir_tensor_get(r->scales, r->first + row) : 1;
    ir_tensor_read(&r->x, row * columns, columns, IR_STORE_F32, values);
    if (r->table.data) {
        const int32_t *indices = ir_tensor_address(&r->codes, row * columns);
        int64_t group = row / (r->x.type.dims[0] / r->table.type.dims[0]);
        const float *table = ir_tensor_address(&r->table, group * r->table.type.dims[1]);
        for (int64_t i = 0; i < columns; i++)
            errors[i] = table[indices[i]];
    } else {
        ir_tensor_read(&r->codes, row * columns, columns, IR_STORE_F32, errors);
    }
    for (int64_t i = 0; i < columns; i++) {
        errors[i] = (errors[i] - values[i]) * scale;
        values[i] *= scale;
    }
}

static double sum_of_squares(const float *x, int64_t count)
{
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] += (double)x[i + lane] * x[i + lane];
    for (; i < count; i++)
        sums[0] += (double)x[i] * x[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static bool add_rows(struct ir_loss *loss, const struct rows *r, struct ir_error *err)
{
    enum { STRIP = 16 };
    int64_t columns = r->x.type.dims[1];
    float *values = malloc((size_t)columns * 2 * STRIP * sizeof *values);
    for (int64_t first = 0; values && first < r->x.type.dims[0]; first += STRIP) {
        int64_t count = ir_min(STRIP, r->x.type.dims[0] - first);
        float *errors = values + STRIP * columns;
        for (int64_t row = 0; row < count; row++)
            read_row(r, first + row, values + row * columns, errors + row * columns);
        loss->weights.values += sum_of_squares(values, count * columns);
        loss->weights.errors += sum_of_squares(errors, count * columns);
        if (r->moments.data) {
            loss->products.values += ir_moments_weigh(r->moments.data, values, count, columns);
            loss->products.errors += ir_moments_weigh(r->moments.data, errors, count, columns);
        }
    }
    free(values);
    return values || ir_fail_memory(err);
}

static bool load_moments(const struct ir_loss *loss, struct rows *r, struct ir_error *err)
{
    const struct ir_op *feedback = ir_defined_by(ir_operand(r->op, 2), IR_ERROR_FEEDBACK);
    const struct ir_op *weight =
        feedback ? ir_defined_by(ir_operand(feedback, 0), IR_WEIGHT) : NULL;
    struct ir_tensor stored = {0};
    bool ok = !weight || !loss->moments ||
              (ir_weight_load(weight, loss->moments, &stored, err) &&
               ir_tensor_convert(&stored, IR_STORE_F32, &r->moments, err));
    ir_tensor_release(&stored);
    return ok;
}

bool ir_loss_observe(struct ir_loss *loss, const struct ir_op *op, const struct ir_box *box,
                     const struct ir_tensor *operands, const struct ir_tensor *value,
                     struct ir_error *err)
{
    const struct ir_type *divisor = op->opcode == IR_DIV ? ir_operand(op, 1)->type : NULL;
    if (divisor && op->type->rank == 2 && divisor->rank == 2 && divisor->dims[1] == 1 &&
        divisor->dims[0] == op->type->dims[0]) {
        ir_tensor_release(&loss->scales);
        loss->scales = ir_tensor_share(&operands[1]);
        loss->first_row = box->start[0];
        loss->scaled = op;
    }
    bool is_scaled = op->operand_count && ir_operand(op, 0) == loss->scaled;
    if (op->opcode != IR_NEAREST_ENTRY && !(op->opcode == IR_ROUND && is_scaled))
        return true;
    struct rows r = {op, operands[0], .codes = *value, .first = box->start[0] - loss->first_row,
                     .scales = is_scaled ? &loss->scales : NULL};
    bool ok =
        (op->opcode == IR_ROUND || (ir_tensor_convert(&operands[1], IR_STORE_F32, &r.table, err) &&
                                    load_moments(loss, &r, err))) &&
        add_rows(loss, &r, err);
    ir_tensor_release(&r.table);
    ir_tensor_release(&r.moments);
    return ok;
}

double ir_loss_relative(struct ir_loss_sums sums)
{
    return sums.values > 0 ? sqrt(fmax(sums.errors, 0) / sums.values) : NAN;
}
