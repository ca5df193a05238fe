/* Everything passes through one digester, whose result so far is stored after the header and again
 * at the end. So the header can be trusted before any tensor has been read. */
#include "tools/lm/training/checkpoint.h"

#include "ir/format/bytes.h"
#include "ir/support/digest.h"
#include "tools/lm/training/folder.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define MAGIC "ANELMCKP"

enum {
    FORMAT_AT = 8,
    LENGTH_AT = 12,
    PREFIX_BYTES = 16,
    DIGEST_BYTES = 32,
    MAX_HEADER_BYTES = 1 << 26,
    ARRAYS_PER_TENSOR = 3,
};

static float *array_of(const struct trainer_tensor *tensor, size_t index)
{
    float *const arrays[] = {tensor->values, tensor->first_moment, tensor->second_moment};
    return arrays[index];
}

static size_t array_bytes(const struct trainer_tensor *tensor)
{
    return (size_t)ir_type_count(&tensor->type) * sizeof(float);
}

static json_t *describe_tensor(const struct trainer_tensor *tensor)
{
    return json_pack("{s:s, s:o}", "name", tensor->name, "shape",
                     ir_json_from_ints(tensor->type.dims, tensor->type.rank));
}

static json_t *make_header(json_t *run, struct trainer *trainer)
{
    if (!trainer)
        return json_pack("{s:O}", "run", run);
    json_t *tensors = json_array();
    for (size_t i = 0; i < trainer_tensor_count(trainer); i++)
        tensors = ir_json_with_item(tensors, describe_tensor(trainer_tensor(trainer, i)));
    const struct trainer_state *state = trainer_state(trainer);
    return json_pack("{s:O, s:{s:I, s:I, s:I, s:f, s:f}, s:o}", "run", run, "optimizer", "updates",
                     (json_int_t)state->updates, "skipped", (json_int_t)state->skipped,
                     "clean_steps", (json_int_t)state->clean_steps, "loss_scale", state->loss_scale,
                     "stream_scale", state->stream_scale, "tensors", tensors);
}

struct output {
    struct ir_writer writer;
    struct ir_digester *digester;
    struct ir_error *err;
};

static bool put(struct output *out, const void *bytes, size_t size_bytes)
{
    ir_digester_add(out->digester, bytes, size_bytes);
    return ir_writer_write(&out->writer, bytes, size_bytes, out->err);
}

static bool put_digest(struct output *out)
{
    return put(out, ir_digester_result(out->digester).hex, DIGEST_BYTES);
}

static bool put_header(struct output *out, json_t *header)
{
    char *text = header ? json_dumps(header, JSON_REAL_PRECISION(17)) : NULL;
    json_decref(header);
    if (!text)
        return ir_fail_memory(out->err);
    char prefix[PREFIX_BYTES] = MAGIC;
    ir_store_le(prefix + FORMAT_AT, sizeof(uint32_t), CHECKPOINT_FORMAT);
    ir_store_le(prefix + LENGTH_AT, sizeof(uint32_t), strlen(text));
    bool ok = put(out, prefix, sizeof prefix) && put(out, text, strlen(text)) && put_digest(out);
    free(text);
    return ok;
}

bool checkpoint_write(const char *path, json_t *run, struct trainer *trainer, struct ir_error *err)
{
    struct output out = {.digester = ir_digester_create(), .err = err};
    bool ok = (out.digester || ir_fail_memory(err)) && ir_writer_open(&out.writer, path, err) &&
              put_header(&out, make_header(run, trainer));
    for (size_t i = 0; ok && trainer && i < trainer_tensor_count(trainer); i++) {
        const struct trainer_tensor *tensor = trainer_tensor(trainer, i);
        for (size_t k = 0; ok && k < ARRAYS_PER_TENSOR; k++)
            ok = put(&out, array_of(tensor, k), array_bytes(tensor));
    }
    ok = ok && put_digest(&out) && folder_flush_file(out.writer.fd, path, err) &&
         ir_writer_commit(&out.writer, err);
    ir_writer_discard(&out.writer);
    ir_digester_destroy(out.digester);
    return ok;
}

static bool damaged(const struct checkpoint *checkpoint, const char *how, struct ir_error *err)
{
    return ir_fail(err, "%s: the checkpoint is damaged: %s", checkpoint->path, how);
}

static bool take(struct checkpoint *checkpoint, void *bytes, size_t size_bytes,
                 struct ir_error *err)
{
    if (fread(bytes, 1, size_bytes, checkpoint->file) == size_bytes) {
        ir_digester_add(checkpoint->digester, bytes, size_bytes);
        return true;
    }
    if (ferror(checkpoint->file))
        return ir_fail(err, "%s: cannot read: %s", checkpoint->path, strerror(errno));
    return damaged(checkpoint, "it ends too soon", err);
}

static bool take_digest(struct checkpoint *checkpoint, struct ir_error *err)
{
    struct ir_digest expected = ir_digester_result(checkpoint->digester);
    char stored[DIGEST_BYTES];
    return take(checkpoint, stored, sizeof stored, err) &&
           (memcmp(stored, expected.hex, sizeof stored) == 0 ||
            damaged(checkpoint, "its checksum does not match", err));
}

static bool take_header(struct checkpoint *checkpoint, size_t size_bytes, struct ir_error *err)
{
    if (size_bytes > MAX_HEADER_BYTES)
        return damaged(checkpoint, "its header is too long", err);
    char *text = malloc(size_bytes + 1);
    bool ok = (text || ir_fail_memory(err)) && take(checkpoint, text, size_bytes, err) &&
              take_digest(checkpoint, err);
    checkpoint->header = ok ? json_loadb(text, size_bytes, JSON_ALLOW_NUL, NULL) : NULL;
    checkpoint->run = json_object_get(checkpoint->header, "run");
    free(text);
    return ok && (checkpoint->run || damaged(checkpoint, "its header describes no run", err));
}

bool checkpoint_open(struct checkpoint *out, const char *path, struct ir_error *err)
{
    *out = (struct checkpoint){.path = path, .digester = ir_digester_create()};
    if (!out->digester)
        return ir_fail_memory(err);
    if (!(out->file = fopen(path, "rb")))
        return ir_fail(err, "%s: cannot open: %s", path, strerror(errno));
    char prefix[PREFIX_BYTES];
    if (!take(out, prefix, sizeof prefix, err))
        return false;
    if (!ir_starts_with(prefix, sizeof prefix, MAGIC))
        return damaged(out, "it does not begin with " MAGIC, err);
    uint64_t format = ir_load_le(prefix + FORMAT_AT, sizeof(uint32_t));
    if (format != CHECKPOINT_FORMAT)
        return ir_fail(
            err, "%s: this anelm reads checkpoints of format %d, found %" PRIu64 "; upgrade anec",
            path, CHECKPOINT_FORMAT, format);
    return take_header(out, ir_load_le(prefix + LENGTH_AT, sizeof(uint32_t)), err);
}

static bool restore_state(const json_t *json, struct trainer_state *state, struct ir_error *err)
{
    state->loss_scale = json_number_value(json_object_get(json, "loss_scale"));
    const json_t *stream_scale = json_object_get(json, "stream_scale");
    state->stream_scale = stream_scale ? json_number_value(stream_scale) : 1;
    return ir_json_int(json, "updates", 0, INT64_MAX, &state->updates, err) &&
           ir_json_int(json, "skipped", 0, INT64_MAX, &state->skipped, err) &&
           ir_json_int(json, "clean_steps", 0, INT64_MAX, &state->clean_steps, err) &&
           ((state->loss_scale > 0 && state->stream_scale > 0) ||
            ir_fail(err, "\"loss_scale\" and \"stream_scale\" must be above 0"));
}

/* By name, since a later release may list the tensors in another order. */
static const struct trainer_tensor *find_tensor(const struct trainer *trainer, const json_t *stored)
{
    const char *name = json_string_value(json_object_get(stored, "name"));
    for (size_t i = 0; name && i < trainer_tensor_count(trainer); i++) {
        const struct trainer_tensor *tensor = trainer_tensor(trainer, i);
        if (strcmp(tensor->name, name) != 0)
            continue;
        json_t *expected = describe_tensor(tensor);
        bool alike = json_equal(expected, stored);
        json_decref(expected);
        return alike ? tensor : NULL;
    }
    return NULL;
}

bool checkpoint_restore(struct checkpoint *checkpoint, struct trainer *trainer,
                        struct ir_error *err)
{
    const json_t *tensors = json_object_get(checkpoint->header, "tensors");
    if (!tensors)
        return take_digest(checkpoint, err);
    if (!restore_state(json_object_get(checkpoint->header, "optimizer"), trainer_state(trainer),
                       err))
        return ir_fail_in(err, "%s", checkpoint->path);
    if (json_array_size(tensors) != trainer_tensor_count(trainer))
        return ir_fail(err, "%s: holds %zu tensors, but the model trains %zu", checkpoint->path,
                       json_array_size(tensors), trainer_tensor_count(trainer));
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const struct trainer_tensor *tensor = find_tensor(trainer, json_array_get(tensors, i));
        if (!tensor)
            return ir_fail(err, "%s: tensor %zu is none of the model's", checkpoint->path, i);
        for (size_t k = 0; k < ARRAYS_PER_TENSOR; k++) {
            if (!take(checkpoint, array_of(tensor, k), array_bytes(tensor), err))
                return false;
        }
    }
    return take_digest(checkpoint, err);
}

void checkpoint_close(struct checkpoint *checkpoint)
{
    if (checkpoint->file)
        (void)fclose(checkpoint->file);
    ir_digester_destroy(checkpoint->digester);
    json_decref(checkpoint->header);
    *checkpoint = (struct checkpoint){0};
}
