// RUN: %self
/* What a program built against the first release relies on, on 64-bit systems. Lines may be added
 * here, and none changed. */
#include "compiler/anec.h"
#include "runtime/anert.h"
#include "testsuite/support/check.h"

#define SIZE(type, bytes) CHECK_INT(sizeof(struct type), bytes)
#define AT(type, field, offset) CHECK_INT(offsetof(struct type, field), offset)

/* The enumerators count up from zero. */
#define ORDER(...) check_order((const int[]){__VA_ARGS__, -1})

static void check_order(const int *values)
{
    for (int i = 0; values[i] >= 0; i++)
        CHECK_INT(values[i], i);
}

static void check_compiler(void)
{
    ORDER(ANEC_ERROR, ANEC_WARNING, ANEC_REMARK, ANEC_NOTE);
    ORDER(ANEC_GRAPH, ANEC_TARGET, ANEC_OPSET, ANEC_ALLOW, ANEC_WEIGHTS, ANEC_WEIGHT_INPUTS,
          ANEC_PASS, ANEC_DISABLE_PASS);
    ORDER(ANEC_NO_OPTIMIZATION, ANEC_WARNINGS_ARE_ERRORS, ANEC_REMARKS, ANEC_VERIFY_EACH,
          ANEC_VERIFY_NUMERICS);
    ORDER(ANEC_INIT_NONE, ANEC_INIT_ZEROS, ANEC_INIT_ONES, ANEC_INIT_NORMAL);
    ORDER(ANEC_MIL, ANEC_GIR, ANEC_JSON, ANEC_DOT, ANEC_COST_REPORT);
    ORDER(ANEC_SYNTAX, ANEC_RULES);
    AT(anec_diagnostic, path, 8);
    AT(anec_diagnostic, line, 16);
    AT(anec_diagnostic, column, 20);
    AT(anec_diagnostic, message, 24);
    AT(anec_diagnostic, text, 32);
    AT(anec_source, is_weight, 8);
    AT(anec_source, rank, 12);
    AT(anec_source, dims, 16);
    AT(anec_source, init, 64);
    AT(anec_source, deviation, 72);
    AT(anec_pass_event, finished, 8);
    AT(anec_pass_event, changed, 9);
    AT(anec_pass_event, seconds, 16);
}

static void check_runtime(void)
{
    ORDER(ANERT_OK, ANERT_INVALID, ANERT_UNAVAILABLE, ANERT_REFUSED, ANERT_COMPILE_BUDGET,
          ANERT_PROGRAM_BUDGET, ANERT_NO_MEMORY, ANERT_FAILED);
    ORDER(ANERT_F16, ANERT_F32, ANERT_I32, ANERT_BOOL);
    ORDER(ANERT_INPUT, ANERT_OUTPUT);
    ORDER(ANERT_READ, ANERT_READ_WRITE);
    ORDER(ANERT_SWAP_AUTO, ANERT_SWAP_INPUTS, ANERT_SWAP_RELOAD, ANERT_SWAP_RECOMPILE);
    SIZE(anert_error, 2048);
    SIZE(anert_type, 56);
    AT(anert_type, rank, 4);
    AT(anert_type, dims, 8);
    SIZE(anert_device_options, 112);
    AT(anert_device_options, route, 8);
    AT(anert_device_options, threads, 16);
    AT(anert_device_options, max_programs, 20);
    AT(anert_device_options, no_reuse, 24);
    AT(anert_device_options, exact, 25);
    AT(anert_device_options, warn, 32);
    AT(anert_device_options, user, 40);
    AT(anert_device_options, cblas, 48);
    SIZE(anert_device_info, 176);
    AT(anert_device_info, route, 8);
    AT(anert_device_info, description, 16);
    AT(anert_device_info, reason, 24);
    AT(anert_device_info, loaded_programs, 32);
    AT(anert_device_info, compiles_left, 36);
    AT(anert_device_info, compiles, 40);
    AT(anert_device_info, reloads, 48);
    AT(anert_device_info, evictions, 56);
    AT(anert_device_info, dispatches, 64);
    AT(anert_device_info, copied_bytes, 72);
    AT(anert_device_info, compile_seconds, 80);
    AT(anert_device_info, kernel_seconds, 88);
    AT(anert_device_info, host_seconds, 96);
    AT(anert_device_info, waiting_seconds, 104);
    SIZE(anert_weight, 72);
    AT(anert_weight, type, 8);
    AT(anert_weight, data, 64);
    SIZE(anert_weights, 24);
    AT(anert_weights, tensors, 8);
    AT(anert_weights, count, 16);
    SIZE(anert_model_options, 112);
    AT(anert_model_options, target, 24);
    AT(anert_model_options, allow, 32);
    AT(anert_model_options, allow_count, 40);
    SIZE(anert_model_info, 88);
    AT(anert_model_info, kernels, 8);
    AT(anert_model_info, host_programs, 16);
    AT(anert_tensor, type, 8);
    AT(anert_tensor, needs_f16_range, 64);
    SIZE(anert_view, 40);
    AT(anert_view, dtype, 8);
    AT(anert_view, row_count, 16);
    AT(anert_view, row_length, 24);
    AT(anert_view, row_stride_bytes, 32);
    SIZE(anert_slice, 24);
    AT(anert_slice, start, 8);
    AT(anert_slice, count, 16);
    AT(anert_value, name, 8);
    AT(anert_value, op, 16);
    AT(anert_value, file, 24);
    AT(anert_value, line, 32);
    AT(anert_value, column, 36);
    AT(anert_value, type, 40);
    AT(anert_value, data, 96);
}

int main(void)
{
    check_compiler();
    check_runtime();
    return check_status();
}
