// RUN: %self
/* Text that is parsed and printed comes back as it was, and any cut of it is an error. */
#include "ir/diag/error.h"
#include "ir/mil/text/parse.h"
#include "ir/mil/text/print.h"
#include "testsuite/support/check.h"

static const char new_dialect[] =
    "program(1.3)\n"
    "[buildInfo = dict<string, string>({{\"coremlc-version\", \"1\"}})]\n"
    "{\n"
    "    func first<ios18>(tensor<fp16, [1, ?]> x, state<tensor<fp16, [2]>> s) "
    "[Shapes = tuple<string, list<tensor<int32, [2]>, ?>>((\"a\", [[1, 2]]))] {\n"
    "        tensor<fp16, [2, 3]> c = const()[name = string(\"a \\\"b\\\" \\\\\"), val = "
    "tensor<fp16, [2, 3]>([[0x1p-24, -0x0p+0, 0x1.ffcp+15], [inf, -inf, nan]])];\n"
    "        tensor<int32, [0]> none = const()[val = tensor<int32, [0]>([])];\n"
    "        fp16 a, bool b = novel(k = int8(-128), values = (x, fp32(0x1p-149), c));\n"
    "        write_state(data = c, input = s);\n"
    "        fp16 y = cond(pred = b)\n"
    "            () {\n"
    "                fp16 y = abs(x = a);\n"
    "            } -> (y)\n"
    "            () {\n"
    "            } -> (a);\n"
    "    } -> (y, a);\n"
    "}\n";

#define OLD_DIALECT(name, path)                                                        \
    "    func " name "<ios16>() {\n"                                                   \
    "        tensor<fp16, [16]> w = const()[val = tensor<fp16, [16]>(BLOBFILE(path = " \
    "tensor<string, []>(\"" path "\"), offset = tensor<uint64, []>(64)))];\n"          \
    "    } -> (w);\n"

static struct mil_program *parse(struct ir_arena *arena, const char *text, size_t size_bytes)
{
    struct ir_error err;
    struct ir_diags diags = ir_diags_into_error(&err);
    struct mil_program *program =
        mil_parse(ir_source_create(arena, "test.mil", text, size_bytes), &diags);
    if (!program)
        CHECK_CONTAINS(err.message, "test.mil:");
    return program;
}

static void test_round_trip(struct ir_arena *arena, const char *text)
{
    struct mil_program *program = parse(arena, text, strlen(text));
    REQUIRE(program);
    struct ir_text printed = {0};
    mil_print(&printed, program);
    CHECK_STRING(ir_text_string(&printed), text);
    ir_text_fini(&printed);
    mil_program_destroy(program);

    for (size_t size_bytes = 0; size_bytes < strlen(text) - 1; size_bytes++)
        CHECK(!parse(arena, text, size_bytes));
}

static void test_one_function_alone(struct ir_arena *arena, const char *text)
{
    struct mil_program *program = parse(arena, text, strlen(text));
    REQUIRE(program);
    struct ir_text printed = {0};
    mil_print_alone(&printed, program, mil_find_function(program, "second"), "new.bin");
    CHECK_STRING(ir_text_string(&printed),
                 "program(1.0)\n{\n" OLD_DIALECT("main", "new.bin") "}\n");
    ir_text_fini(&printed);
    mil_program_destroy(program);
}

int main(void)
{
    const char *old_dialect =
        "program(1.0)\n{\n" OLD_DIALECT("first", "a.bin") OLD_DIALECT("second", "b.bin") "}\n";
    struct ir_arena arena = {0};
    test_round_trip(&arena, new_dialect);
    test_round_trip(&arena, old_dialect);
    test_one_function_alone(&arena, old_dialect);
    ir_arena_fini(&arena);
    return check_status();
}
