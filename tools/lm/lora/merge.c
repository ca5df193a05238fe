/* W + scale * BA, a row at a time: the model is mapped, and never held in memory. */
#include "tools/lm/lora/merge.h"

#include "ir/support/text.h"
#include "tools/lm/model/companions.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT_SUFFIX ".partial-"

enum { PIECE_ELEMENTS = 1 << 16 };

/* A tensor of the model's files, with the update that it gets, if any. */
struct source {
    const struct ir_named_array *tensor;
    const struct lora_update *update;
};

struct merger {
    const struct lora_adapter *adapter;
    double scale;
    struct source *sources;
    struct ir_safetensors_item *items;
    size_t count;
    struct ir_writer writer;
    struct ir_arena arena;
    struct ir_error *err;
};

static bool is_alias(const struct lm_model *model, const char *name)
{
    for (size_t i = 0; i < model->aliases.count; i++) {
        if (strcmp(model->aliases.items[i].name, name) == 0)
            return true;
    }
    return false;
}

/* Old checkpoints hold masks of bytes and the like, which keep their values in a wider type. */
static bool describe(const struct ir_named_array *tensor, struct ir_safetensors_item *out,
                     struct ir_error *err)
{
    const struct ir_array *array = &tensor->array;
    if (array->storage == IR_STORE_UNKNOWN || array->rank > IR_MAX_RANK)
        return ir_fail(err, "%s: cannot copy '%s', which is %s of rank %d", tensor->path,
                       tensor->name, tensor->dtype, array->rank);
    *out = (struct ir_safetensors_item){.name = tensor->name, .tensor.type.rank = array->rank};
    memcpy(out->tensor.type.dims, array->dims, (size_t)array->rank * sizeof *array->dims);
    if (!ir_array_storage(array, &out->storage))
        out->storage = ir_storage_is_float(array->storage) ? IR_STORE_F32 : IR_STORE_I32;
    return true;
}

static bool assign_update(struct merger *m, int64_t layer, size_t projection)
{
    const struct lm_model *model = m->adapter->model;
    const struct lm_projection *sizes = &model->projections.items[projection];
    bool transposed = model->family->transposed;
    struct ir_type type = {IR_F32, 2, {sizes->outputs, sizes->inputs}};
    if (transposed)
        type = (struct ir_type){IR_F32, 2, {sizes->inputs, sizes->outputs}};
    const char *name =
        ir_arena_printf(&m->arena, "%s.weight", lora_module_name(model, layer, projection).text);
    if (!name)
        return ir_fail_memory(m->err);
    const struct ir_named_array *weight =
        ir_checkpoint_require(&model->checkpoint, name, &type, m->err);
    for (size_t i = 0; weight && i < m->count; i++) {
        if (m->sources[i].tensor->array.data == weight->array.data &&
            ir_array_fits(&m->sources[i].tensor->array, &type)) {
            m->sources[i].update = lora_update_at(m->adapter, layer, projection);
            m->items[i].tensor.type = type;
            /* Much of a typical update is below half a step of BF16, and would round away. */
            if (weight->array.storage == IR_STORE_BF16)
                m->items[i].storage = IR_STORE_F32;
        }
    }
    return weight != NULL;
}

static bool plan(struct merger *m)
{
    const struct lm_model *model = m->adapter->model;
    size_t count = model->checkpoint.tensors.count;
    m->sources = ir_arena_array(&m->arena, count, sizeof *m->sources);
    m->items = ir_arena_array(&m->arena, count, sizeof *m->items);
    if (!m->sources || !m->items)
        return ir_fail_memory(m->err);
    for (size_t i = 0; i < count; i++) {
        const struct ir_named_array *tensor = model->checkpoint.tensors.items[i];
        if (is_alias(model, tensor->name))
            continue;
        m->sources[m->count].tensor = tensor;
        if (!describe(tensor, &m->items[m->count++], m->err))
            return false;
    }
    for (int64_t layer = 0; layer < model->layers; layer++) {
        for (size_t p = 0; p < model->projections.count; p++) {
            if (lora_update_at(m->adapter, layer, p)->rank && !assign_update(m, layer, p))
                return false;
        }
    }
    return true;
}

/* In blocks of a fixed size, which compilers vectorize at -O2. */
static void add_multiple(float *restrict to, const float *restrict from, float factor,
                         int64_t count)
{
    enum { BLOCK = 16 };
    int64_t i = 0;
    for (; i + BLOCK <= count; i += BLOCK) {
        for (int j = 0; j < BLOCK; j++)
            to[i + j] += factor * from[i + j];
    }
    for (; i < count; i++)
        to[i] += factor * from[i];
}

/* Both of an update's matrices have a row for each unit of rank, so storing the weight transposed
 * only trades their places. */
static void update_row(const struct merger *m, const struct lora_update *update,
                       const struct ir_type *type, int64_t row, float *values)
{
    bool transposed = m->adapter->model->family->transposed;
    const float *down = transposed ? update->a : update->b;
    const float *across = transposed ? update->b : update->a;
    int64_t rows = type->dims[0], columns = type->dims[1];
    for (int64_t r = 0; r < update->rank; r++)
        add_multiple(values, across + r * columns,
                     (float)(m->scale * update->scale * down[r * rows + row]), columns);
}

static bool write_updated(struct merger *m, const struct source *source,
                          const struct ir_safetensors_item *item)
{
    const struct ir_type *type = &item->tensor.type;
    int64_t rows = type->dims[0], columns = type->dims[1], step = PIECE_ELEMENTS / columns + 1;
    float *values = malloc((size_t)(step * columns) * sizeof *values);
    void *stored = malloc((size_t)(step * columns) * sizeof *values);
    bool ok = (values && stored) || ir_fail_memory(m->err);
    for (int64_t first = 0; ok && first < rows; first += step) {
        int64_t height = rows - first < step ? rows - first : step;
        struct ir_type shape = {IR_F32, 2, {height, columns}};
        struct ir_tensor piece = ir_tensor_borrow(&shape, item->storage, stored);
        ok = ir_array_read(&source->tensor->array, first * columns, height * columns, IR_STORE_F32,
                           values, m->err);
        if (!ok)
            break;
        for (int64_t row = 0; row < height; row++)
            update_row(m, source->update, type, first + row, values + row * columns);
        ir_convert(item->storage, stored, IR_STORE_F32, values, (size_t)(height * columns));
        if (ir_tensor_find_nonfinite(&piece) >= 0)
            ok = ir_fail(m->err, "with the adapter, '%s' is beyond the range of %s", item->name,
                         source->tensor->dtype);
        ok = ok && ir_tensor_write(&m->writer, &piece, item->storage, m->err);
    }
    free(values);
    free(stored);
    return ok;
}

static bool write_unchanged(struct merger *m, const struct ir_array *array, enum ir_storage storage)
{
    void *piece = malloc(PIECE_ELEMENTS * sizeof(float));
    bool ok = piece || ir_fail_memory(m->err);
    for (int64_t first = 0, total = ir_array_count(array); ok && first < total;
         first += PIECE_ELEMENTS) {
        int64_t count = total - first < PIECE_ELEMENTS ? total - first : PIECE_ELEMENTS;
        ok = ir_array_read(array, first, count, storage, piece, m->err) &&
             ir_writer_write(&m->writer, piece, (size_t)count * ir_storage_bytes(storage), m->err);
    }
    free(piece);
    return ok;
}

static bool write_weights(struct merger *m, const char *folder)
{
    const char *path = ir_path_join(&m->arena, folder, "model.safetensors");
    bool ok = (path || ir_fail_memory(m->err)) && ir_writer_open(&m->writer, path, m->err) &&
              ir_safetensors_begin(&m->writer, m->items, m->count, m->err);
    for (size_t i = 0; ok && i < m->count; i++) {
        const struct source *source = &m->sources[i];
        ok = source->update ? write_updated(m, source, &m->items[i])
                            : write_unchanged(m, &source->tensor->array, m->items[i].storage);
    }
    ok = ok && ir_writer_commit(&m->writer, m->err);
    ir_writer_discard(&m->writer);
    return ok;
}

static bool check_vacant(struct merger *m, const char *folder)
{
    const char **names = NULL;
    enum ir_path_kind kind = ir_path_kind(folder);
    if (kind == IR_PATH_FOLDER && !ir_list_folder(&m->arena, folder, &names, m->err))
        return false;
    return kind == IR_PATH_MISSING || (names && !names[0]) ||
           ir_fail(m->err, "%s exists already; remove it, or name a new folder", folder);
}

/* A merge holds its draft's lock for as long as it lives. Returns the descriptor, or -1. */
static int lock_draft(const char *draft)
{
    int fd = open(draft, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    close(fd);
    return -1;
}

/* Removes what killed merges into `folder` have left beside it. */
static void remove_abandoned_drafts(struct merger *m, const char *parent, const char *folder)
{
    const char *prefix = ir_arena_printf(&m->arena, "%s" DRAFT_SUFFIX, ir_path_name(folder));
    const char **names;
    if (!prefix || !ir_list_folder(&m->arena, parent, &names, &(struct ir_error){0}))
        return;
    for (; *names; names++) {
        const char *pid = ir_has_prefix(*names, prefix) ? *names + strlen(prefix) : "";
        const char *draft = ir_path_join(&m->arena, parent, *names);
        int fd = draft && *pid && !pid[strspn(pid, "0123456789")] ? lock_draft(draft) : -1;
        if (fd >= 0) {
            ir_remove_tree(draft);
            close(fd);
        }
    }
}

/* The rename fails if anything has been put at `folder` meanwhile. */
static bool write_beside(struct merger *m, const char *parent, const char *folder)
{
    const char *draft = ir_arena_printf(&m->arena, "%s" DRAFT_SUFFIX "%ld", folder, (long)getpid());
    if (!draft)
        return ir_fail_memory(m->err);
    remove_abandoned_drafts(m, parent, folder);
    if (mkdir(draft, 0777) != 0)
        return ir_fail(m->err, "%s: cannot write: %s", folder, strerror(errno));
    int lock_fd = lock_draft(draft);
    bool ok = lm_copy_companions(m->adapter->model, draft, m->err) && write_weights(m, draft);
    if (ok && rename(draft, folder) != 0)
        ok = ir_fail(m->err, "%s: cannot write: %s", folder, strerror(errno));
    if (!ok)
        ir_remove_tree(draft);
    if (lock_fd >= 0)
        close(lock_fd);
    return ok;
}

/* A rename needs the folder's own name: not a link to it, nor one with a slash at the end. */
static char *own_name(struct ir_arena *arena, const char *folder)
{
    char *real = realpath(folder, NULL);
    char *name = ir_arena_strdup(arena, real ? real : folder);
    free(real);
    for (size_t n = name ? strlen(name) : 0; n > 1 && name[n - 1] == '/'; n--)
        name[n - 1] = '\0';
    return name;
}

bool lora_merge(const struct lora_adapter *adapter, double scale, const char *folder,
                struct ir_error *err)
{
    struct merger m = {.adapter = adapter, .scale = scale, .err = err};
    const char *target = own_name(&m.arena, folder);
    const char *parent = ir_path_folder(&m.arena, target);
    int made = 0;
    bool ok = (parent || ir_fail_memory(err)) && check_vacant(&m, folder) && plan(&m) &&
              ir_make_folders(parent, &made, err) && write_beside(&m, parent, target);
    if (!ok && made)
        ir_remove_folders(parent, made);
    ir_arena_fini(&m.arena);
    return ok;
}
