/* The fp32 product that calibration and error feedback spend their time in. Unlike ir_gemm it fuses
 * its multiplications where the processor can, so its last bits depend on the processor. */
#ifndef IR_EVAL_PANEL_H
#define IR_EVAL_PANEL_H

#include <stdint.h>

enum { IR_PANEL_ROWS = 6, IR_PANEL_LANES = 16 };

typedef float ir_panel_row[IR_PANEL_LANES];

/* Makes each of `lanes` rows of `from` a lane of the panel. The other lanes are zeros. */
void ir_panel_fill(ir_panel_row *panel, const float *from, int64_t stride, int64_t lanes,
                   int64_t depth);

/* sums = a[rows][depth] panel[depth][lanes], for at most IR_PANEL_ROWS rows. */
void ir_panel_product(ir_panel_row sums[IR_PANEL_ROWS], const float *a, int64_t stride,
                      int64_t rows, const float *panel, int64_t depth);

#endif
