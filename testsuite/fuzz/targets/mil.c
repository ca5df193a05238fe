/* Foreign MIL and its blob file: printed back, checked, imported, repaired and run. */
#include "ir/diag/error.h"
#include "ir/mil/text/parse.h"
#include "ir/mil/text/print.h"
#include "testsuite/fuzz/support/fuzz.h"

static bool reprint(struct fuzz_input text, struct ir_text *out, struct ir_error *err)
{
    struct ir_arena arena = {0};
    struct ir_diags diags = ir_diags_into_error(err);
    struct mil_program *program =
        mil_parse(ir_source_create(&arena, "model.mil", text.bytes, text.size_bytes), &diags);
    bool parsed = program != NULL;
    if (parsed)
        mil_print(out, program);
    mil_program_destroy(program);
    ir_arena_fini(&arena);
    return parsed;
}

void fuzz_mil(struct fuzz_input input)
{
    struct fuzz_input blob = input;
    struct fuzz_input mil = fuzz_take_part(&blob);
    struct ir_text once = {0}, twice = {0};
    struct ir_error err;
    if (reprint(mil, &once, &err)) {
        FUZZ_REQUIRE(reprint((struct fuzz_input){once.bytes, once.length}, &twice, &err),
                     err.message);
        fuzz_write("weights/0.bin", blob);
        fuzz_execute(mil, input);
    }
    fuzz_compile("model.mil", mil);
    ir_text_fini(&once);
    ir_text_fini(&twice);
}
