/* A tokenizer.json, its tokenizer_config.json, and then a text to encode and decode. */
#include "tools/lm/tokenizer/tokenizer.h"
#include "testsuite/fuzz/support/fuzz.h"
#include "tools/lm/tokenizer/utf8.h"

static void decode(const struct tokenizer *tokenizer, const struct token_list *ids, bool backwards)
{
    struct token_decoder decoder = {.tokenizer = tokenizer, .skip_special = backwards};
    struct ir_text text = {0};
    struct ir_error err;
    for (size_t i = 0; i < ids->count; i++)
        token_decoder_put(&decoder, ids->items[backwards ? ids->count - 1 - i : i], &text);
    token_decoder_flush(&decoder, &text);
    FUZZ_REQUIRE(text.failed || utf8_check(ir_text_string(&text), text.length, &err), err.message);
    ir_text_fini(&text);
}

void fuzz_tokenizer(struct fuzz_input input)
{
    fuzz_write("tokenizer.json", fuzz_take_part(&input));
    fuzz_write("tokenizer_config.json", fuzz_take_part(&input));
    struct ir_error err = {0};
    struct tokenizer *tokenizer = tokenizer_open(fuzz_path(""), &err);
    if (!tokenizer) {
        FUZZ_REQUIRE(strstr(err.message, "tokenizer.json") ||
                         strstr(err.message, "tokenizer_config.json"),
                     err.message);
        return;
    }
    struct token_list ids = {0};
    tokenizer_encode(tokenizer, input.bytes, input.size_bytes, TOKENS_FRAMED, &ids, &err);
    for (size_t i = 0; i < ids.count; i++)
        FUZZ_REQUIRE(ids.items[i] >= 0 && ids.items[i] < tokenizer_size(tokenizer), NULL);
    /* A model may give any id, in any order. */
    for (size_t i = 0; i < input.size_bytes; i++)
        token_list_append(&ids, &(int32_t){(uint8_t)input.bytes[i]}, 1);
    decode(tokenizer, &ids, false);
    decode(tokenizer, &ids, true);
    free(ids.items);
    tokenizer_close(tokenizer);
}
