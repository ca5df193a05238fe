/* A training run's folder, opened as --resume opens it. The parts are the checkpoint's header, the
 * model's config.json, the log and the checkpoint's tensors. A first part that begins as a
 * checkpoint does is the whole file; any other gets true checksums, so that it is believed. */
#include "ir/format/bytes.h"
#include "ir/support/digest.h"
#include "testsuite/fuzz/support/fuzz.h"
#include "tools/anelm/train/run.h"

#define MAGIC "ANELMCKP"

static void append_checked(struct ir_text *file, struct fuzz_input part)
{
    ir_text_append(file, part.bytes, part.size_bytes);
    struct ir_digest digest = ir_digest_of(file->bytes, file->length);
    ir_text_puts(file, digest.hex);
}

static void write_checkpoint(struct fuzz_input header, struct fuzz_input tensors)
{
    char prefix[16] = MAGIC;
    ir_store_le(prefix + 8, 4, CHECKPOINT_FORMAT);
    ir_store_le(prefix + 12, 4, header.size_bytes);
    struct ir_text file = {0};
    ir_text_append(&file, prefix, sizeof prefix);
    append_checked(&file, header);
    append_checked(&file, tensors);
    bool is_whole = ir_starts_with(header.bytes, header.size_bytes, MAGIC);
    fuzz_write("run/checkpoint.anelm",
               is_whole ? header : (struct fuzz_input){file.bytes, file.length});
    ir_text_fini(&file);
}

void fuzz_checkpoint(struct fuzz_input input)
{
    static const char token_ids[128];
    struct fuzz_input header = fuzz_take_part(&input);
    if (fuzz_may_leave_folder(header))
        return;
    fuzz_write("config.json", fuzz_take_part(&input));
    fuzz_write("run/log.jsonl", fuzz_take_part(&input));
    write_checkpoint(header, input);

    struct train_run run = {.settings = settings_unset()};
    run.settings.resume = true;
    run.settings.out = fuzz_path("run");
    run.settings.threads = 1;
    run.settings.data = fuzz_write("data.bin", (struct fuzz_input){token_ids, sizeof token_ids});
    /* Given here, since a name from the header that is no folder would be looked up on the hub. */
    run.settings.model = run.settings.tokenizer = fuzz_path("");
    struct ir_error err = {0};
    if (run_open(&run, &err))
        FUZZ_REQUIRE(settings_learning_rate(&run.settings, run.step + 1) >= 0, NULL);
    else
        FUZZ_REQUIRE(err.message[0], "a resume failed in silence");
    run_close(&run);
}
