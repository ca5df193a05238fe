// RUN: rm -rf %t && mkdir -p %t && cd %t && %self
/* What only the libraries offer: several graphs that share blob files, the limit on a file's size,
 * the safetensors writer, and one binding after another. */
#include "compiler/output/artifact/artifact.h"

#include "compiler/frontend/gir/gir.h"
#include "ir/weights/store.h"
#include "passes/pipeline.h"
#include "testsuite/support/check.h"

static const char source[] = "func layers(x) {\n"
                             "  kernel first { h = conv(x, weight(\"a\", f16[32, 32])) }\n"
                             "  kernel second { y = conv(h, weight(\"b\", f16[32, 32])) }\n"
                             "  return y\n"
                             "}\n"
                             "graph prefill(x: f16[1, 32, 1, 64]) { return y = layers(x) }\n"
                             "graph decode(x: f16[1, 32, 1, 32]) { return y = layers(x) }\n";

static const struct ir_type matrix = {IR_F16, 2, {32, 32}};
static const struct ir_target target;
static struct ir_diags diags;
static struct ir_error err;

static struct ir_graph *prepare(const char *name)
{
    struct ir_graph *graph = gir_load_text("lm.gir", source, strlen(source),
                                           &(struct gir_options){.graph = name}, &diags);
    struct pass_options options = {.target = &target, .diags = &diags};
    REQUIRE(graph && pass_run(graph, pass_standard_pipeline, &options) &&
            pass_run(graph, *output_artifact.finish, &options));
    return graph;
}

static void compile(uint64_t blob_limit_bytes)
{
    struct ir_graph *prefill = prepare("prefill");
    struct ir_graph *decode = prepare("decode");
    struct output_model models[] = {{prefill, "lm/prefill.mil", NULL},
                                    {decode, "lm/decode.mil", NULL}};
    struct output_options options = {
        .target = &target, .blob_limit_bytes = blob_limit_bytes, .diags = &diags};
    REQUIRE(output_artifact.write(models, 2, &options));
    ir_graph_destroy(prefill);
    ir_graph_destroy(decode);
}

static size_t count_blob_files(void)
{
    struct ir_arena arena = {0};
    const char **names;
    size_t count = 0;
    REQUIRE(ir_list_folder(&arena, "lm/weights", &names, &err));
    while (names[count])
        count++;
    ir_arena_fini(&arena);
    return count;
}

/* Binds one weight, all of one value, by way of a BF16 file. */
static struct ir_store *bind(const struct ir_store *old, const char *name, float value)
{
    float values[32 * 32];
    for (size_t i = 0; i < IR_COUNT_OF(values); i++)
        values[i] = value;
    struct ir_safetensors_item item = {name, ir_tensor_borrow(&matrix, IR_STORE_F32, values),
                                       IR_STORE_BF16};
    struct ir_checkpoint checkpoint = {0};
    REQUIRE(ir_safetensors_write("w.safetensors", &item, 1, &err));
    REQUIRE(ir_checkpoint_add_path(&checkpoint, "w.safetensors", &err));
    struct ir_store *store = ir_store_bind(old, &checkpoint, &err);
    ir_checkpoint_fini(&checkpoint);
    return store;
}

static double last_element(const struct ir_store *store, size_t entry)
{
    return ir_load_element(IR_F16, ir_store_entry(store, entry), ir_type_count(&matrix) - 1);
}

static void test_bindings(struct ir_store *unbound)
{
    CHECK(!ir_store_check_bound(unbound, &err));
    CHECK_CONTAINS(err.message, "weights 'a', 'b' have no values");
    struct ir_store *half = bind(unbound, "a", 2);
    REQUIRE(half);
    CHECK(!ir_store_check_bound(half, &err));
    CHECK_CONTAINS(err.message, "weight 'b' has no values");
    CHECK(ir_store_blob(half, 1) == ir_store_blob(unbound, 1));

    CHECK(!bind(half, "b", 65536));
    CHECK_CONTAINS(err.message, "weight 'b' holds 65536, which overflows fp16");
    struct ir_store *full = bind(half, "b", 3);
    REQUIRE(full);
    ir_store_destroy(half);
    CHECK(ir_store_check_bound(full, &err));
    CHECK_NEAR(last_element(full, 0), 2, 0);
    CHECK_NEAR(last_element(full, 1), 3, 0);
    CHECK_NEAR(last_element(unbound, 0), 0, 0);
    ir_store_destroy(full);
}

int main(void)
{
    compile(0);
    CHECK_INT(count_blob_files(), 1);
    compile(3000);
    CHECK_INT(count_blob_files(), 2);

    struct ir_manifest prefill;
    struct ir_manifest decode;
    REQUIRE(ir_manifest_read(&prefill, "lm/prefill.json", &err));
    REQUIRE(ir_manifest_read(&decode, "lm/decode.json", &err));
    struct ir_store_pool pool = {0};
    struct ir_store *first = ir_store_open(&prefill, "lm/prefill.mil", &pool, &err);
    struct ir_store *second = ir_store_open(&decode, "lm/decode.mil", &pool, &err);
    REQUIRE(first && second && decode.blob_count == 2);
    CHECK(ir_store_entry(first, 1) == ir_store_entry(second, 1));
    ir_store_destroy(first);
    test_bindings(second);
    ir_store_destroy(second);
    CHECK(!pool.first);

    struct ir_place place;
    struct ir_location_reader reader = {.at = decode.programs[1].locations,
                                        .calls = decode.programs[1].calls};
    CHECK(ir_locations_next(&decode, &reader, &place));
    CHECK_STRING(place.path, "lm.gir");
    CHECK_INT(place.line, 3);
    REQUIRE(place.call);
    CHECK_STRING(place.call->callee, "layers");
    struct ir_place site = ir_call_site(&decode, place.call);
    CHECK(site.column == 49 && !site.call);
    for (int i = 0; i < 1000; i++)
        ir_locations_next(&decode, &reader, &place);
    CHECK(!ir_locations_next(&decode, &reader, &place));
    ir_manifest_fini(&prefill);
    ir_manifest_fini(&decode);
    return check_status();
}
