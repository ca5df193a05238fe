#include "tools/anelm/train/log.h"

#include "ir/support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

enum { DIGITS = 9 }; /* Enough to tell any two floats apart. */

json_t *log_from_real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

double log_real(const json_t *record, const char *key)
{
    const json_t *value = json_object_get(record, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

int64_t log_step(const json_t *record)
{
    return json_integer_value(json_object_get(record, "step"));
}

bool log_read(const char *path, log_visitor *visit, void *user, struct ir_error *err)
{
    struct ir_file file;
    if (!ir_file_read(&file, path, err))
        return false;
    const char *end;
    for (size_t at = 0; (end = memchr(file.bytes + at, '\n', file.size_bytes - at));) {
        json_t *record =
            json_loadb(file.bytes + at, (size_t)(end - file.bytes) - at, JSON_ALLOW_NUL, NULL);
        at = (size_t)(end - file.bytes) + 1;
        if (log_step(record) > 0)
            visit(user, record, at);
        json_decref(record);
    }
    ir_file_close(&file);
    return true;
}

struct cut {
    int64_t last_step, found;
    size_t size_bytes;
};

static void find_cut(void *user, const json_t *record, size_t end)
{
    struct cut *cut = user;
    if (log_step(record) <= cut->last_step) {
        cut->found = log_step(record);
        cut->size_bytes = end;
    }
}

bool log_open(struct train_log *out, const char *path, int64_t last_step, int64_t *out_found,
              struct ir_error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    *out = (struct train_log){fd < 0 ? NULL : path, fd};
    if (fd < 0)
        return ir_fail(err, "%s: cannot write: %s", path, strerror(errno));
    struct cut cut = {.last_step = last_step};
    if (!log_read(path, find_cut, &cut, err))
        return false;
    *out_found = cut.found;
    return ftruncate(fd, (off_t)cut.size_bytes) == 0 ||
           ir_fail(err, "%s: cannot write: %s", path, strerror(errno));
}

void log_close(struct train_log *log)
{
    if (log->path)
        close(log->fd);
    *log = (struct train_log){0};
}

/* One write for each line, so that `tail -f` never shows part of one. */
bool log_append(struct train_log *log, const json_t *record, struct ir_error *err)
{
    struct ir_text line = {0};
    ir_json_append_borrowed(&line, record, JSON_REAL_PRECISION(DIGITS));
    ir_text_putc(&line, '\n');
    struct ir_writer direct = {.fd = log->fd, .path = (char *)log->path};
    bool ok =
        line.failed ? ir_fail_memory(err) : ir_writer_write(&direct, line.bytes, line.length, err);
    ir_text_fini(&line);
    return ok;
}
