/* A compiled model, loaded and run. Its parts are the manifest, the MIL and two blob files. */
#include "ir/support/digest.h"
#include "testsuite/fuzz/support/fuzz.h"

/* The manifest gets the MIL's true digest, so that the two can disagree in every other way. */
static void write_manifest(struct fuzz_input manifest, struct fuzz_input mil)
{
    static const char key[] = "\"mil_digest\": \"";
    struct ir_digest digest = ir_digest_of(mil.bytes, mil.size_bytes);
    char *copy = memcpy(malloc(manifest.size_bytes), manifest.bytes, manifest.size_bytes);
    const char *found = fuzz_find(manifest, key);
    size_t at = found ? (size_t)(found - manifest.bytes) + strlen(key) : manifest.size_bytes;
    if (at + strlen(digest.hex) <= manifest.size_bytes)
        memcpy(copy + at, digest.hex, strlen(digest.hex));
    fuzz_write("model.json", (struct fuzz_input){copy, manifest.size_bytes});
    free(copy);
}

void fuzz_manifest(struct fuzz_input input)
{
    struct fuzz_input rest = input;
    struct fuzz_input manifest = fuzz_take_part(&rest);
    struct fuzz_input mil = fuzz_take_part(&rest);
    write_manifest(manifest, mil);
    fuzz_write("weights/0.bin", fuzz_take_part(&rest));
    fuzz_write("weights/1.bin", rest);
    fuzz_execute(mil, input);
}
