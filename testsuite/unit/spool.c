// RUN: rm -rf %t && mkdir %t && cd %t && %self
/* Writing behind: every byte arrives in order, and a failed write is reported. */
#include "ir/support/spool.h"

#include "testsuite/support/check.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { TOTAL_BYTES = 5 << 20 };

static bool write_in_pieces(const char *bytes, struct ir_error *err)
{
    struct ir_writer writer;
    REQUIRE(ir_writer_open(&writer, "out", err));
    struct ir_spool spool = {.writer = &writer};
    bool ok = true;
    for (size_t done = 0, size = 1; ok && done < TOTAL_BYTES; done += size) {
        size = size * 7 % 700001;
        size = size < TOTAL_BYTES - done ? size : TOTAL_BYTES - done;
        ok = ir_spool_write(&spool, bytes + done, size, err);
    }
    ok = ir_spool_flush(&spool, ok ? err : NULL) && ok && ir_writer_commit(&writer, err);
    ir_writer_discard(&writer);
    return ok;
}

int main(void)
{
    char *bytes = malloc(TOTAL_BYTES);
    REQUIRE(bytes);
    for (size_t i = 0; i < TOTAL_BYTES; i++)
        bytes[i] = (char)(i % 251);
    struct ir_error err;
    REQUIRE(write_in_pieces(bytes, &err));

    signal(SIGXFSZ, SIG_IGN);
    const rlim_t limits[] = {TOTAL_BYTES - 1, 2 << 20, 1000};
    for (size_t i = 0; i < IR_COUNT_OF(limits); i++) {
        REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limits[i], limits[i]}) == 0);
        CHECK(!write_in_pieces(bytes, &err) && strstr(err.message, "out: cannot write"));
    }

    struct ir_file file;
    REQUIRE(ir_file_read(&file, "out", &err));
    CHECK(file.size_bytes == TOTAL_BYTES && memcmp(file.bytes, bytes, TOTAL_BYTES) == 0);
    ir_file_close(&file);
    free(bytes);
    return check_status();
}
