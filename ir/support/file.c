/* Reading and writing files. Paths and folders are in path.c. */
#include "ir/support/file.h"

#include "ir/support/mappings.h"
#include "ir/support/sanitizer.h"
#include "ir/support/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_PIPE_BYTES (256 << 20)
#define MAX_DEVICE_BYTES (16 << 20)          /* Such as a terminal. */
#define MAX_TRANSFER_BYTES ((size_t)1 << 30) /* macOS refuses to move 2 GiB in one call. */

enum { PIPE_TRIES = 10, TRY_MICROSECONDS = 100000 };

static bool fail_system(struct ir_error *err, const char *path, const char *action)
{
    return ir_fail(err, "%s: cannot %s: %s", path, action, strerror(errno));
}

static size_t transfer_bytes(size_t wanted)
{
    return wanted < MAX_TRANSFER_BYTES ? wanted : MAX_TRANSFER_BYTES;
}

static bool fail_size(struct ir_error *err, const char *path, size_t max_bytes)
{
    return ir_fail(err, "%s: this is larger than the limit of %zu MiB", path, max_bytes >> 20);
}

bool ir_file_check_size(const char *path, size_t max_bytes, struct ir_error *err)
{
    struct stat status;
    return ir_path_kind(path) != IR_PATH_FILE || stat(path, &status) != 0 ||
           (uint64_t)status.st_size <= max_bytes || fail_size(err, path, max_bytes);
}

bool ir_file_check_plain(const char *path, struct ir_error *err)
{
    return ir_path_kind(path) != IR_PATH_SPECIAL ||
           ir_fail(err, "%s: this is a device or a pipe, and not a file", path);
}

static bool read_to_end(struct ir_text *text, int fd, const char *path, struct ir_error *err)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return fail_system(err, path, "read");
    size_t expected_bytes = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    bool is_device = S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode);
    size_t max_bytes = is_device ? MAX_DEVICE_BYTES : expected_bytes + MAX_PIPE_BYTES;
    bool room = ir_text_reserve(text, expected_bytes + 1);
    while (room && text->length <= max_bytes) {
        size_t wanted = transfer_bytes(text->capacity - text->length - 1);
        ssize_t count = read(fd, text->bytes + text->length, wanted);
        if (count == 0)
            return true;
        if (count < 0 && errno != EINTR)
            return fail_system(err, path, "read");
        text->length += count > 0 ? (size_t)count : 0;
        room = text->length + 1 < text->capacity || ir_text_reserve(text, 1 << 16);
    }
    return room ? fail_size(err, path, max_bytes) : ir_fail(err, "%s: out of memory", path);
}

/* Until a named pipe has a writer it reads as empty, so it is given `tries` to find one. */
static bool read_all(struct ir_file *out, int fd, const char *path, int tries, struct ir_error *err)
{
    struct ir_text text = {0};
    bool ok = read_to_end(&text, fd, path, err);
    for (int i = 0; ok && !text.length && i < tries; i++) {
        usleep(TRY_MICROSECONDS);
        ok = read_to_end(&text, fd, path, err);
    }
    if (ok && !text.length && tries)
        ok = ir_fail(err, "%s: nothing writes to this pipe", path);
    if (ok)
        *out = (struct ir_file){ir_text_string(&text), text.length, false};
    else
        ir_text_fini(&text);
    return ok;
}

/* The rest of a mapping's last page, of which this much is there on every system. */
static size_t slack_bytes(size_t size_bytes)
{
    return -size_bytes % 4096;
}

static bool load(struct ir_file *out, const char *path, bool map, struct ir_error *err)
{
    *out = (struct ir_file){0};
    if (strcmp(path, "-") == 0)
        return read_all(out, STDIN_FILENO, "<stdin>", 0, err);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* Or a pipe would wait for ever. */
    if (fd < 0)
        return fail_system(err, path, "open");
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK);
    struct stat status = {0};
    size_t size = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    void *bytes = map && size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    if (bytes != MAP_FAILED) {
        *out = (struct ir_file){bytes, size, true};
        ir_mappings_add(bytes, size, path);
        ir_forbid_access(out->bytes + size, slack_bytes(size));
    }
    bool ok =
        out->mapped || read_all(out, fd, path, S_ISFIFO(status.st_mode) ? PIPE_TRIES : 0, err);
    close(fd);
    return ok;
}

bool ir_file_read(struct ir_file *out, const char *path, struct ir_error *err)
{
    return load(out, path, false, err);
}

bool ir_file_map(struct ir_file *out, const char *path, struct ir_error *err)
{
    return load(out, path, true, err);
}

void ir_file_page_out(const struct ir_file *file)
{
    if (file->mapped)
        (void)madvise((void *)file->bytes, file->size_bytes, MADV_DONTNEED);
}

void ir_file_close(struct ir_file *file)
{
    if (file->mapped) {
        ir_permit_access(file->bytes + file->size_bytes, slack_bytes(file->size_bytes));
        ir_mappings_remove(file->bytes);
        munmap((void *)file->bytes, file->size_bytes);
    } else {
        free((void *)file->bytes);
    }
    *file = (struct ir_file){0};
}

/* The temporary lies beside its target, since a rename cannot cross file systems. */
static void open_temporary(struct ir_writer *writer)
{
    int folder_length = (int)(ir_path_name(writer->path) - writer->path);
    size_t size = (size_t)folder_length + 64;
    writer->temporary = malloc(size);
    for (int attempt = 0; writer->temporary; attempt++) {
        (void)snprintf(writer->temporary, size, "%.*s" IR_TEMPORARY_PREFIX "%ld-%d", folder_length,
                       writer->path, (long)getpid(), attempt);
        writer->fd = open(writer->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (writer->fd >= 0)
            flock(writer->fd, LOCK_EX | LOCK_NB);
        if (writer->fd >= 0 || errno != EEXIST)
            return;
    }
}

/* The lock speaks for an owner on another machine or in a container, whose id means nothing here.
 */
bool ir_is_abandoned_temporary(const char *path)
{
    const char *name = ir_path_name(path);
    if (strncmp(name, IR_TEMPORARY_PREFIX, strlen(IR_TEMPORARY_PREFIX)) != 0)
        return false;
    long owner = strtol(name + strlen(IR_TEMPORARY_PREFIX), NULL, 10);
    if (owner <= 0 || owner > INT32_MAX || kill((pid_t)owner, 0) == 0 || errno != ESRCH)
        return false;
    int fd = open(path, (ir_path_kind(path) == IR_PATH_FOLDER ? O_RDONLY : O_WRONLY) | O_NONBLOCK |
                            O_CLOEXEC);
    bool abandoned = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;
    if (fd >= 0)
        close(fd);
    return abandoned;
}

const char **ir_remove_abandoned(struct ir_arena *arena, const char *folder)
{
    const char **names;
    if (!folder || !ir_list_folder(arena, folder, &names, &(struct ir_error){0}))
        return NULL;
    for (const char **name = names; *name; name++) {
        const char *path =
            ir_has_prefix(*name, IR_TEMPORARY_PREFIX) ? ir_path_join(arena, folder, *name) : NULL;
        if (path && ir_is_abandoned_temporary(path))
            ir_remove_tree(path);
    }
    return names;
}

char *ir_path_behind_link(const char *path)
{
    struct stat status;
    char *target =
        lstat(path, &status) == 0 && S_ISLNK(status.st_mode) ? realpath(path, NULL) : NULL;
    return target ? target : strdup(path);
}

static void end_writer(struct ir_writer *writer)
{
    free(writer->path);
    free(writer->temporary);
    *writer = (struct ir_writer){.fd = -1};
}

bool ir_writer_open(struct ir_writer *out, const char *path, struct ir_error *err)
{
    bool is_stdout = strcmp(path, "-") == 0;
    *out = (struct ir_writer){.fd = -1,
                              .path = is_stdout ? strdup("<stdout>") : ir_path_behind_link(path)};
    if (!out->path)
        return ir_fail_memory(err);
    enum ir_path_kind kind = ir_path_kind(path);
    if (is_stdout)
        out->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (kind == IR_PATH_SPECIAL)
        out->fd = open(path, O_WRONLY | O_CLOEXEC);
    else if (kind == IR_PATH_FOLDER || !*ir_path_name(path))
        errno = *path ? EISDIR : ENOENT;
    else
        open_temporary(out);
    if (out->fd >= 0)
        return true;
    fail_system(err, out->path, "write");
    end_writer(out);
    return false;
}

bool ir_writer_write(struct ir_writer *writer, const void *bytes, size_t size_bytes,
                     struct ir_error *err)
{
    for (size_t done = 0; done < size_bytes;) {
        ssize_t count =
            write(writer->fd, (const char *)bytes + done, transfer_bytes(size_bytes - done));
        if (count < 0 && errno == EFAULT && ir_mappings_find(bytes))
            return ir_fail(err, "%s: " IR_CUT_SHORT_MESSAGE, ir_mappings_find(bytes));
        if (count < 0 && errno != EINTR)
            return fail_system(err, writer->path, "write");
        done += count > 0 ? (size_t)count : 0;
    }
    writer->size_bytes += size_bytes;
    return true;
}

bool ir_writer_skip(struct ir_writer *writer, uint64_t size_bytes, struct ir_error *err)
{
    static const char zeros[4096];
    uint64_t end = writer->size_bytes + size_bytes;
    if (writer->temporary && size_bytes > sizeof zeros) {
        if (ftruncate(writer->fd, (off_t)end) != 0 || lseek(writer->fd, 0, SEEK_END) < 0)
            return fail_system(err, writer->path, "write");
        writer->size_bytes = end;
    }
    while (writer->size_bytes < end) {
        uint64_t left = end - writer->size_bytes;
        if (!ir_writer_write(writer, zeros, left < sizeof zeros ? left : sizeof zeros, err))
            return false;
    }
    return true;
}

bool ir_writer_set_path(struct ir_writer *writer, const char *path, struct ir_error *err)
{
    char *copy = strdup(path);
    if (!copy)
        return ir_fail_memory(err);
    free(writer->path);
    writer->path = copy;
    return true;
}

/* ext4 writes out a file that is renamed over another, which takes a tenth of a large compile. */
static bool take_name(const struct ir_writer *writer)
{
    if (writer->is_remade && ir_path_kind(writer->path) == IR_PATH_FILE &&
        ir_path_exchange(writer->temporary, writer->path)) {
        unlink(writer->temporary);
        return true;
    }
    return rename(writer->temporary, writer->path) == 0;
}

bool ir_writer_commit(struct ir_writer *writer, struct ir_error *err)
{
    /* Network file systems report a full disk only when the file is closed. */
    bool ok = close(writer->fd) == 0 && (!writer->temporary || take_name(writer));
    if (!ok) {
        fail_system(err, writer->path, "write");
        if (writer->temporary)
            unlink(writer->temporary);
    }
    end_writer(writer);
    return ok;
}

void ir_writer_discard(struct ir_writer *writer)
{
    if (!writer->path)
        return;
    close(writer->fd);
    if (writer->temporary)
        unlink(writer->temporary);
    end_writer(writer);
}

bool ir_file_write(const char *path, const void *bytes, size_t size_bytes, struct ir_error *err)
{
    struct ir_writer writer;
    bool ok = ir_writer_open(&writer, path, err) &&
              ir_writer_write(&writer, bytes, size_bytes, err) && ir_writer_commit(&writer, err);
    ir_writer_discard(&writer);
    return ok;
}

/* On macOS fsync only hands the data to the drive. Some file systems there have nothing better. */
bool ir_sync(int fd)
{
#ifdef F_FULLFSYNC
    if (fcntl(fd, F_FULLFSYNC) == 0)
        return true;
#endif
    return fsync(fd) == 0 || errno == EINVAL || errno == ENOTSUP;
}

int ir_lock_folder(const char *path, enum ir_lock kind)
{
    int lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (lock >= 0 && flock(lock, kind == IR_LOCK_SHARED ? LOCK_SH : LOCK_EX) != 0 &&
           errno == EINTR)
        continue;
    return lock;
}

void ir_unlock_folder(int lock)
{
    if (lock >= 0)
        close(lock);
}
