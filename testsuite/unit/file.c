// RUN: rm -rf %t && mkdir -p %t && cd %t && %self
/* Writing by rename, folders and paths. */
#include "ir/support/file.h"

#include "testsuite/support/check.h"

#include <unistd.h>

static struct ir_error err;
static struct ir_arena arena;

static const char *contents(const char *path)
{
    struct ir_file file;
    if (!ir_file_read(&file, path, &err))
        return err.message;
    const char *copy = ir_arena_strdup(&arena, file.bytes);
    ir_file_close(&file);
    return copy;
}

static void test_rename(void)
{
    struct ir_writer writer;
    CHECK(ir_file_write("a", "old", 3, &err));
    REQUIRE(ir_writer_open(&writer, "a", &err));
    CHECK(ir_writer_write(&writer, "new", 3, &err));
    CHECK(!ir_is_abandoned_temporary(writer.temporary));
    ir_writer_discard(&writer);
    CHECK_STRING(contents("a"), "old");

    const char **names;
    REQUIRE(ir_list_folder(&arena, ".", &names, &err));
    CHECK(names[0] && !names[1]);

    REQUIRE(symlink("a", "link") == 0);
    CHECK(ir_file_write("link", "new", 3, &err));
    CHECK_STRING(contents("a"), "new");
}

static void test_holes(void)
{
    struct ir_writer writer;
    struct ir_file file;
    REQUIRE(ir_writer_open(&writer, "holes", &err));
    CHECK(ir_writer_skip(&writer, 10000, &err) && ir_writer_write(&writer, "x", 1, &err));
    CHECK(ir_writer_skip(&writer, 5, &err) && ir_writer_skip(&writer, 5000, &err));
    REQUIRE(ir_writer_commit(&writer, &err) && ir_file_map(&file, "holes", &err));
    CHECK_INT(file.size_bytes, 15006);
    CHECK(file.bytes[9999] == 0 && file.bytes[10000] == 'x' && file.bytes[15005] == 0);
    ir_file_close(&file);
}

static void test_errors(void)
{
    CHECK_STRING(contents("absent"), "absent: cannot open: No such file or directory");
    CHECK_STRING(contents("."), ".: cannot read: Is a directory");
    CHECK(!ir_file_write("absent/b", "", 0, &err));
    CHECK_STRING(err.message, "absent/b: cannot write: No such file or directory");
    CHECK(!ir_make_folders("a/b", NULL, &err));
    CHECK_STRING(err.message, "a: cannot make the folder: a file has that name");
}

static void test_folders(void)
{
    int made;
    CHECK(ir_make_folders("p", &made, &err) && ir_make_folders("p//q/./r/", &made, &err));
    CHECK_INT(made, 2);
    ir_remove_folders("p//q/./r/", made);
    CHECK_INT(ir_path_kind("p/q"), IR_PATH_MISSING);
    CHECK_INT(ir_path_kind("p"), IR_PATH_FOLDER);
}

static void test_paths(void)
{
    CHECK_STRING(ir_path_folder(&arena, "m.mil"), ".");
    CHECK_STRING(ir_path_folder(&arena, "/m.mil"), "/");
    CHECK_STRING(ir_path_folder(&arena, "a//m.mil"), "a");
    CHECK_STRING(ir_path_join(&arena, "a/", "b"), "a/b");
    CHECK_STRING(ir_path_join(&arena, "a", "/b"), "/b");
    CHECK_STRING(ir_path_join(&arena, ".", "-"), "./-");
}

int main(void)
{
    test_rename();
    test_holes();
    test_errors();
    test_folders();
    test_paths();
    ir_arena_fini(&arena);
    return check_status();
}
