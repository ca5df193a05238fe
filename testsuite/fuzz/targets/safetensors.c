/* A safetensors file, or an index and then its shard. Every tensor is read in every storage. */
#include "ir/format/safetensors.h"
#include "testsuite/fuzz/support/fuzz.h"

static void read_tensor(const struct ir_checkpoint *checkpoint, const struct ir_named_array *tensor)
{
    struct ir_error err;
    struct ir_type wanted = {IR_F16, 2, {2, 3}};
    ir_checkpoint_require(checkpoint, tensor->name, &wanted, &err);
    int64_t count = ir_array_count(&tensor->array);
    if (tensor->array.storage == IR_STORE_UNKNOWN || count <= 0)
        return;
    void *elements = malloc((size_t)count * sizeof(float));
    for (enum ir_dtype dtype = IR_F16; dtype <= IR_BOOL; dtype++)
        ir_array_read(&tensor->array, 0, count, ir_storage_of(dtype), elements, &err);
    free(elements);
}

void fuzz_safetensors(struct fuzz_input input)
{
    struct fuzz_input first = fuzz_take_part(&input);
    const char *path = fuzz_write("shard.safetensors", input.size_bytes ? input : first);
    if (input.size_bytes)
        path = fuzz_write("model.safetensors.index.json", first);
    struct ir_checkpoint checkpoint = {0};
    struct ir_error err = {0};
    if (ir_checkpoint_add_path(&checkpoint, path, &err)) {
        for (size_t i = 0; i < checkpoint.tensors.count; i++)
            read_tensor(&checkpoint, checkpoint.tensors.items[i]);
        ir_checkpoint_require(&checkpoint, "model.weight", &(struct ir_type){0}, &err);
    } else {
        FUZZ_REQUIRE(strstr(err.message, path), err.message);
    }
    ir_checkpoint_fini(&checkpoint);
}
