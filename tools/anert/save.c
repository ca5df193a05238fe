/* Tensors as files that are named after them, whatever they are called. */
#include "ir/format/npy.h"
#include "ir/support/file.h"
#include "ir/support/text.h"
#include "tools/anert/session.h"

#include <strings.h>
#include <sys/stat.h>

/* A leading dot would hide the file, and the Finder shows a colon as a slash. */
static struct ir_text path_of(const char *folder, const char *name)
{
    struct ir_text path = {0};
    ir_text_printf(&path, "%s/", folder);
    for (const char *at = name; *at; at++) {
        unsigned char c = (unsigned char)*at;
        if (c < ' ' || c == 0x7f || strchr("%/\\:", c) || (c == '.' && at == name))
            ir_text_printf(&path, "%%%02X", c);
        else
            ir_text_putc(&path, *at);
    }
    ir_text_puts(&path, ".npy");
    return path;
}

bool session_save(const struct session *session, const char *folder, const char *name,
                  const struct ir_tensor *tensor)
{
    struct ir_text path = path_of(folder, name);
    struct ir_error err;
    bool ok = (!path.failed || ir_fail_memory(&err)) && ir_make_folders(folder, NULL, &err) &&
              ir_npy_write(ir_text_string(&path), tensor, &err);
    if (!ok)
        cli_error(session->command, "%s", err.message);
    ir_text_fini(&path);
    return ok;
}

static bool identify(const char *folder, const char *name, struct stat *out)
{
    struct ir_text path = path_of(folder, name);
    bool found = stat(ir_text_string(&path), out) == 0;
    ir_text_fini(&path);
    return found;
}

/* A Mac's disk does not usually tell "dw" from "dW". */
static bool share_a_file(const char *folder, const char *first, const char *second)
{
    struct stat a, b;
    return strcasecmp(first, second) == 0 && identify(folder, first, &a) &&
           identify(folder, second, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool session_save_output(const struct session *session, const char *folder, size_t index,
                         const struct ir_tensor *tensor)
{
    const char *name = anert_model_tensor(session->model, ANERT_OUTPUT, index)->name;
    for (size_t i = 0; i < index; i++) {
        const char *earlier = anert_model_tensor(session->model, ANERT_OUTPUT, i)->name;
        if (share_a_file(folder, earlier, name)) {
            cli_error(session->command, "%s: outputs '%s' and '%s' would be one file here", folder,
                      earlier, name);
            return false;
        }
    }
    return session_save(session, folder, name, tensor);
}
