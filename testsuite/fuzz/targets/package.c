/* A package, whose parts are its model and its blob file: read, checked, and compiled.
 * What is valid and fit to be written must be written, and read back as the same program. */
#include "ir/mil/package.h"

#include "ir/mil/check.h"
#include "ir/mil/text/print.h"
#include "testsuite/fuzz/support/fuzz.h"

enum { MAX_BLOB_ELEMENTS = 1 << 16 };

static const char manifest[] = "{\"rootModelIdentifier\": \"m\", "
                               "\"itemInfoEntries\": {\"m\": {\"path\": \"model.mlmodel\"}}}";

static bool write_zeros(void *user, const struct mil_value *value, struct ir_blob_writer *writer,
                        struct ir_error *err)
{
    (void)user;
    uint64_t count = (uint64_t)mil_type_count(value->type);
    return (count <= MAX_BLOB_ELEMENTS || ir_fail(err, "too large to be quick")) &&
           ir_blob_append(writer, NULL, ir_storage_packed_bytes(value->type->scalar, count), err);
}

static void write_back(const struct mil_package *package)
{
    struct ir_target target = {.route = IR_ROUTE_COREML};
    struct mil_check_options check = {
        .purpose = MIL_CHECK_VALIDITY, .target = &target, .diags = &(struct ir_diags){0}};
    struct mil_package_contents contents = {package->program, write_zeros, NULL,
                                            package->description, "fuzz"};
    struct ir_error err = {0};
    if (!mil_check(package->program, &check))
        return;
    if (!mil_package_write(fuzz_path("out.mlpackage"), &contents, &err)) {
        FUZZ_REQUIRE(err.message[0], "a write failed in silence");
        return;
    }
    struct mil_package again;
    FUZZ_REQUIRE(mil_package_read(&again, fuzz_path("out.mlpackage"), &err), err.message);
    /* Each reading of a classifier makes an identity of its `classify`. */
    uint32_t added = again.program->functions->body.statement_count -
                     package->program->functions->body.statement_count;
    FUZZ_REQUIRE(added <= (again.label_count > 0), "statements were lost");
    mil_package_fini(&again);
}

void fuzz_package(struct fuzz_input input)
{
    struct fuzz_input blob = input;
    struct ir_error err = {0};
    FUZZ_REQUIRE(ir_make_folders(fuzz_path("in.mlpackage/Data/weights"), NULL, &err), err.message);
    fuzz_write("in.mlpackage/Manifest.json", (struct fuzz_input){manifest, sizeof manifest - 1});
    fuzz_write("in.mlpackage/Data/model.mlmodel", fuzz_take_part(&blob));
    fuzz_write("in.mlpackage/Data/weights/weight.bin", blob);

    struct mil_package package;
    if (!mil_package_read(&package, fuzz_path("in.mlpackage"), &err)) {
        FUZZ_REQUIRE(strstr(err.message, "in.mlpackage"), err.message);
        return;
    }
    struct ir_text text = {0};
    mil_print(&text, package.program);
    ir_text_fini(&text);
    write_back(&package);
    mil_package_fini(&package);
    fuzz_compile_file(fuzz_path("in.mlpackage"), input);
}
