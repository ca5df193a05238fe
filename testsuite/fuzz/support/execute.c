#include "ir/manifest/manifest.h"
#include "ir/mil/text/parse.h"
#include "testsuite/fuzz/support/fuzz.h"

/* In all of a model's values. A product then has at most the square of this to do. */
enum { MAX_ELEMENTS = 1 << 15 };

static double element_count(const struct mil_var *var)
{
    return var->type && var->type->kind == MIL_TENSOR ? (double)llabs(mil_type_count(var->type))
                                                      : 0;
}

static bool is_small(struct fuzz_input mil)
{
    struct ir_arena arena = {0};
    struct ir_source *source = ir_source_create(&arena, "model.mil", mil.bytes, mil.size_bytes);
    struct mil_program *program = mil_parse(source, &(struct ir_diags){0});
    double count = 0;
    if (program) {
        mil_for_each_function (function, program) {
            for (uint32_t i = 0; i < function->body.input_count; i++)
                count += element_count(function->body.inputs[i].var);
            mil_for_each_statement (statement, &function->body) {
                for (uint32_t i = 0; i < statement->result_count; i++)
                    count += element_count(&statement->results[i]);
            }
        }
    }
    mil_program_destroy(program);
    ir_arena_fini(&arena);
    return count <= MAX_ELEMENTS;
}

static size_t count_of(const struct anert_type *type)
{
    size_t count = 1;
    for (int i = 0; i < type->rank; i++)
        count *= (size_t)type->dims[i];
    return count;
}

static void observe(void *user, const struct anert_value *value)
{
    (void)user;
    fuzz_touch(value->file, strlen(value->file));
    fuzz_touch(value->data, count_of(&value->type) * sizeof(float));
}

static void run(struct anert_model *model)
{
    static float values[MAX_ELEMENTS];
    struct anert_error err = {0};
    if (anert_model_run(model, &err) != ANERT_OK) {
        FUZZ_REQUIRE(err.message[0], "a run failed in silence");
        return;
    }
    for (size_t i = 0; i < anert_model_count(model, ANERT_OUTPUT); i++) {
        const struct anert_tensor *output = anert_model_tensor(model, ANERT_OUTPUT, i);
        size_t count = count_of(&output->type);
        if (count <= MAX_ELEMENTS)
            anert_model_read(model, output->name, ANERT_F32, values, count * sizeof(float), &err);
    }
}

/* Binding is what runs a manifest's derivation. */
static bool replace_weight(struct anert_model *model, const char *manifest_path)
{
    static const float zeros[MAX_ELEMENTS];
    struct ir_manifest manifest;
    if (!ir_manifest_read(&manifest, manifest_path, &(struct ir_error){0}))
        return false;
    struct anert_weight tensors[8];
    struct anert_weights weights = {.tensors = tensors};
    int64_t count = 0;
    ir_for_each_region (region, manifest.derivation) {
        ir_for_each_op (op, region) {
            count += ir_type_count(op->type);
            if (op->opcode != IR_WEIGHT || weights.count == IR_COUNT_OF(tensors))
                continue;
            struct anert_weight *tensor = &tensors[weights.count++];
            *tensor = (struct anert_weight){
                op->attrs->weight.name, {ANERT_F32, op->type->rank, {0}}, zeros};
            memcpy(tensor->type.dims, op->type->dims, sizeof tensor->type.dims);
        }
    }
    bool replaced =
        count <= MAX_ELEMENTS && anert_model_set_weights(model, &weights, ANERT_SWAP_AUTO, NULL,
                                                         &(struct anert_error){0}) == ANERT_OK;
    ir_manifest_fini(&manifest);
    return replaced;
}

void fuzz_execute(struct fuzz_input mil, struct fuzz_input whole)
{
    if (!is_small(mil))
        return;
    unsigned choice = fuzz_choose(whole, "back end", 3);
    struct anert_device_options options = {choice ? "sim" : "cpu", .threads = 1,
                                           .exact = choice == 1};
    struct anert_device *device;
    struct anert_model *model;
    struct anert_error err = {0};
    FUZZ_REQUIRE(anert_device_open(&options, &device, &err) == ANERT_OK, err.message);
    if (anert_model_load(device, fuzz_write("model.mil", mil), NULL, &model, &err) == ANERT_OK) {
        anert_model_observe(model, observe, NULL);
        run(model);
        if (replace_weight(model, fuzz_path("model.json")))
            run(model);
        anert_model_destroy(model);
    } else {
        FUZZ_REQUIRE(err.message[0], "a load failed in silence");
    }
    anert_device_close(device);
}
