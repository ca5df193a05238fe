/* Reading files, writing them by rename, and paths. Errors read "PATH: cause". */
#ifndef IR_SUPPORT_FILE_H
#define IR_SUPPORT_FILE_H

#include "ir/support/error.h"

#include <stdint.h>

/* A file's contents. A zeroed one is empty, and safe to close. */
struct ir_file {
    const char *bytes;
    size_t size_bytes;
    bool mapped;
};

/* Reads a whole file, pipe or, for "-", stdin. A zero byte follows the contents. A pipe or a
 * device that goes past its limit is an error, and so is a pipe with no writer for a second. */
bool ir_file_read(struct ir_file *out, const char *path, struct ir_error *err);

/* Maps a file read-only, with no terminator; what cannot be mapped is read. */
bool ir_file_map(struct ir_file *out, const char *path, struct ir_error *err);

/* Checks to make before reading. What else is wrong with the path is left for that to find. */
bool ir_file_check_size(const char *path, size_t max_bytes, struct ir_error *err);
bool ir_file_check_plain(const char *path, struct ir_error *err); /* No device and no pipe. */

/* Gives back the memory under a mapped file. It can still be read. */
void ir_file_page_out(const struct ir_file *file);

void ir_file_close(struct ir_file *file);

/* A file in the making. It takes its name at ir_writer_commit, and until then whatever has that
 * name is untouched. Stdout ("-"), pipes and devices are written directly. */
struct ir_writer {
    int fd;
    char *path;      /* NULL in a writer that is zeroed, committed or discarded. */
    char *temporary; /* NULL when writing directly. */
    uint64_t size_bytes;
    bool is_remade; /* After a power cut, so the commit need not send it to the disk. */
};

/* Two files or folders change places in one step. False, with errno, where they cannot. */
bool ir_path_exchange(const char *a, const char *b);

bool ir_writer_open(struct ir_writer *out, const char *path, struct ir_error *err);

/* The file that a writer replaces: a symbolic link stays, and the file behind it goes. The caller
 * frees the path, which is NULL when memory runs out. */
char *ir_path_behind_link(const char *path);

/* Unbuffered, so write in large pieces. */
bool ir_writer_write(struct ir_writer *writer, const void *bytes, size_t size_bytes,
                     struct ir_error *err);

/* Appends zeros, which take no room on disk where the file system allows it. */
bool ir_writer_skip(struct ir_writer *writer, uint64_t size_bytes, struct ir_error *err);

/* Chooses another name in the same folder, for a file that is named after its contents. */
bool ir_writer_set_path(struct ir_writer *writer, const char *path, struct ir_error *err);

/* Both end the writer. Discarding one that has ended does nothing. */
bool ir_writer_commit(struct ir_writer *writer, struct ir_error *err);
void ir_writer_discard(struct ir_writer *writer);

/* Open, write and commit in one. */
bool ir_file_write(const char *path, const void *bytes, size_t size_bytes, struct ir_error *err);

/* Waits until a file or a folder is on the disk itself, where the file system can tell. False with
 * the cause in errno. */
bool ir_sync(int fd);

enum ir_lock { IR_LOCK_SHARED, IR_LOCK_EXCLUSIVE };

/* Waits for its turn at a folder, where the file system has locks. Unlocking takes any result. */
int ir_lock_folder(const char *path, enum ir_lock kind);
void ir_unlock_folder(int lock);

#define IR_TEMPORARY_PREFIX ".anec-tmp-" /* Then the writer's process id, a dash and a number. */

/* Whether a file or a folder is a writer's temporary whose process has died. */
bool ir_is_abandoned_temporary(const char *path);

/* Removes those from a folder. Returns the names that it had, or NULL if it cannot be read. */
const char **ir_remove_abandoned(struct ir_arena *arena, const char *folder);

enum ir_path_kind { IR_PATH_MISSING, IR_PATH_FILE, IR_PATH_FOLDER, IR_PATH_SPECIAL };

/* Follows symbolic links. Stdin and stdout, as "-", are special. */
enum ir_path_kind ir_path_kind(const char *path);

/* What follows the last slash. */
const char *ir_path_name(const char *path);
bool ir_path_has_suffix(const char *path, const char *suffix);

/* Whether a path is relative and has no ".." in it, and so names something under its folder. */
bool ir_path_is_confined(const char *path);

/* Finds a part of a model, such as a shard, by the confined `name` that the file `owner` gives.
 * NULL for a device or a pipe, and if a symbolic link leads out of the owner's folder, unless into
 * the folder or the Hugging Face cache where the owner itself really is. The part may be missing.
 */
char *ir_path_of_part(struct ir_arena *arena, const char *owner, const char *name,
                      struct ir_error *err);

/* These return NULL when memory runs out, and pass a NULL argument on. */
char *ir_path_folder(struct ir_arena *arena, const char *path); /* "." if it has none. */
char *ir_path_join(struct ir_arena *arena, const char *folder,
                   const char *path); /* Absolute wins. */
char *ir_path_absolute(struct ir_arena *arena, const char *path);

/* Makes a folder and those above it. `out_made`, which may be NULL, counts the new ones. */
bool ir_make_folders(const char *path, int *out_made, struct ir_error *err);

/* Undoes that: removes the last `count` folders of the path, if they are empty. */
void ir_remove_folders(const char *path, int count);

/* Removes what it can of a file, or of a folder and all in it. Follows no symbolic link. */
void ir_remove_tree(const char *path);

#define IR_PATH_BYTES 4096

/* A path by which this process can open or run its own program. */
bool ir_program_path(char out[IR_PATH_BYTES]);

/* The names in a folder, sorted, without "." and "..", and then a NULL. */
bool ir_list_folder(struct ir_arena *arena, const char *path, const char ***out_names,
                    struct ir_error *err);

#endif
