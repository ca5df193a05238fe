/* token-ids FOLDER: tokenizes many texts in one process. Reads a JSON list from stdin, and prints a
 * line [IDS, TEXT] for each item. An item is a string, which is encoded and then decoded, or a list
 * of ids, which is decoded. Fails if the decoder ever gives a part of a character. */
#include "ir/format/json.h"
#include "ir/support/vec.h"
#include "testsuite/support/check.h"
#include "tools/lm/tokenizer/tokenizer.h"
#include "tools/lm/tokenizer/utf8.h"

#include <stdio.h>
#include <stdlib.h>

static void print_item(struct tokenizer *tokenizer, const json_t *item)
{
    struct ir_error err;
    struct token_list ids = {0};
    if (json_is_string(item))
        REQUIRE(tokenizer_encode(tokenizer, json_string_value(item), json_string_length(item),
                                 TOKENS_FRAMED, &ids, &err));
    for (size_t i = 0; i < json_array_size(item); i++)
        REQUIRE(ir_vec_push(&ids, (int32_t)json_integer_value(json_array_get(item, i))));

    struct token_decoder decoder = {.tokenizer = tokenizer};
    struct ir_text text = {0};
    json_t *list = json_array();
    for (size_t i = 0; i < ids.count; i++) {
        size_t before = text.length;
        token_decoder_put(&decoder, ids.items[i], &text);
        CHECK(utf8_check(ir_text_string(&text) + before, text.length - before, &err));
        list = ir_json_with_item(list, json_integer(ids.items[i]));
    }
    token_decoder_flush(&decoder, &text);
    json_t *line = json_pack("[o s%]", list, ir_text_string(&text), text.length);
    REQUIRE(line && json_dumpf(line, stdout, JSON_ENSURE_ASCII) == 0);
    putchar('\n');
    json_decref(line);
    ir_text_fini(&text);
    free(ids.items);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    struct ir_error err = {""};
    struct tokenizer *tokenizer = tokenizer_open(argv[1], &err);
    CHECK_STRING(err.message, "");
    json_t *items = json_loadf(stdin, JSON_ALLOW_NUL, NULL);
    REQUIRE(tokenizer && items);
    for (size_t i = 0; i < json_array_size(items); i++)
        print_item(tokenizer, json_array_get(items, i));
    json_decref(items);
    tokenizer_close(tokenizer);
    return check_status();
}
