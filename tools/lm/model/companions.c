/* Files are chosen by kind, since a folder may hold the old weights in any number of formats. */
#include "tools/lm/model/companions.h"

#include "ir/support/text.h"

#include <string.h>

static bool is_companion(const char *name)
{
    static const char *const suffixes[] = {".json", ".txt", ".model", ".jinja"};
    if (name[0] == '.' || ir_has_prefix(name, "adapter_") ||
        ir_path_has_suffix(name, ".index.json"))
        return false;
    for (size_t i = 0; i < IR_COUNT_OF(suffixes); i++) {
        if (ir_path_has_suffix(name, suffixes[i]))
            return true;
    }
    return ir_has_prefix(name, "LICENSE") || ir_has_prefix(name, "NOTICE");
}

static bool copy_file(const char *from, const char *to, struct ir_error *err)
{
    struct ir_file file = {0};
    bool ok = ir_file_map(&file, from, err) && ir_file_write(to, file.bytes, file.size_bytes, err);
    ir_file_close(&file);
    return ok;
}

bool lm_copy_companions(const struct lm_model *model, const char *folder, struct ir_error *err)
{
    struct ir_arena arena = {0};
    const char **names;
    bool ok = ir_list_folder(&arena, model->folder, &names, err);
    for (size_t i = 0; ok && names[i]; i++) {
        const char *from = ir_path_join(&arena, model->folder, names[i]);
        const char *to = ir_path_join(&arena, folder, names[i]);
        if (!from || !to)
            ok = ir_fail_memory(err);
        else if (is_companion(names[i]) && ir_path_kind(from) == IR_PATH_FILE)
            ok = copy_file(from, to, err);
    }
    ir_arena_fini(&arena);
    return ok;
}
