/* Makes a kernel set from the vector layer that the including file defines; see sets.h. */
#include "runtime/cpu/kernels/vector.h"

#include "runtime/cpu/kernels/functions.h"

#include "runtime/cpu/kernels/elementwise.h"
#include "runtime/cpu/kernels/products.h"
#include "runtime/cpu/kernels/short_lines.h"
#include "runtime/cpu/kernels/transfer.h"
#include "runtime/cpu/kernels/windows.h"
#include "runtime/cpu/kernels/winograd.h"

const struct cpu_kernels SET = {
    .name = SET_NAME,
    .panel_cols = PANEL_COLS,
    .load = load,
    .store = store,
    .map = map,
    .fold_rows = fold_rows,
    .fold_cols = fold_cols,
    .softmax = softmax,
    .multiply = multiply,
    .stream = stream,
    .stream_short = stream_short,
    .load_windows = load_windows,
    .slide = slide,
    .winograd_pixels = winograd_pixels,
    .winograd_filters = winograd_filters,
    .winograd_results = winograd_results,
};
