/* anelm tokenize: text to ids, and back. */
#include "ir/support/file.h"
#include "tools/anelm/commands.h"
#include "tools/lm/hub/hub.h"
#include "tools/lm/tokenizer/tokenizer.h"
#include "tools/lm/tokenizer/utf8.h"

#include <stdio.h>
#include <stdlib.h>

struct options {
    bool bare, decode;
};

static const struct cli_flag flags[] = {
    {"--no-special", NULL, CLI_SWITCH, offsetof(struct options, bare),
     "Add no special tokens; with --decode, leave them out of the text."},
    {"--decode", NULL, CLI_SWITCH, offsetof(struct options, decode),
     "Take ids, and print their text with no newline after it."},
    {0},
};

static bool encode(struct tokenizer *tokenizer, const struct options *options, struct ir_text *text,
                   struct ir_text *out, struct ir_error *err)
{
    struct token_list ids = {0};
    bool ok = tokenizer_encode(tokenizer, ir_text_string(text), text->length,
                               options->bare ? TOKENS_BARE : TOKENS_FRAMED, &ids, err);
    for (size_t i = 0; ok && i < ids.count; i++) {
        ir_text_puts(out, i ? " " : "");
        ir_text_int(out, ids.items[i]);
    }
    ir_text_putc(out, '\n');
    free(ids.items);
    return ok;
}

static bool decode(const struct tokenizer *tokenizer, const struct options *options,
                   const char *words, struct ir_text *out, struct ir_error *err)
{
    static const char separators[] = " \t\r\n,[]";
    struct token_decoder decoder = {.tokenizer = tokenizer, .skip_special = options->bare};
    while (*(words += strspn(words, separators))) {
        char *end;
        size_t length = strcspn(words, separators);
        long id = strtol(words, &end, 10);
        if (end != words + length || id < 0 || id >= tokenizer_size(tokenizer))
            return ir_fail(err, "'%.*s' is not an id from 0 to %d",
                           (int)(length < 40 ? length : 40), words, tokenizer_size(tokenizer) - 1);
        token_decoder_put(&decoder, (int32_t)id, out);
        words = end;
    }
    token_decoder_flush(&decoder, out);
    return true;
}

/* Not as a text file is read: U+FEFF and U+0000 have ids wherever they stand. */
static bool read_verbatim(struct ir_text *out, struct ir_error *err)
{
    struct ir_file file;
    if (!ir_file_read(&file, "-", err))
        return false;
    ir_text_append(out, file.bytes, file.size_bytes);
    bool ok = utf8_check(file.bytes, file.size_bytes, err) || ir_fail_in(err, "<stdin>");
    ir_file_close(&file);
    return ok;
}

static bool tokenize(const struct options *options, struct cli_arguments *arguments,
                     struct ir_error *err)
{
    const char *model = arguments->operands.items[0], *operand = arguments->operands.items[1];
    const char *folder = hub_resolve(&arguments->arena, model, HUB_TOKENIZER, err);
    struct tokenizer *tokenizer = folder ? tokenizer_open(folder, err) : NULL;
    if (!tokenizer)
        return false;
    struct ir_text input = {0}, output = {0};
    bool ok = true;
    if (strcmp(operand, "-") == 0)
        ok = read_verbatim(&input, err);
    else
        ir_text_puts(&input, operand);
    ok = ok && (options->decode ? decode(tokenizer, options, ir_text_string(&input), &output, err)
                                : encode(tokenizer, options, &input, &output, err));
    ok = ok && ((!input.failed && !output.failed) || ir_fail_memory(err));
    if (ok)
        fwrite(ir_text_string(&output), 1, output.length, stdout);
    ir_text_fini(&input);
    ir_text_fini(&output);
    tokenizer_close(tokenizer);
    return ok;
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    struct options options = {0};
    struct cli_arguments arguments;
    struct ir_error err;
    int status = CLI_SUCCESS;
    if (!cli_parse(command, argc, argv, &options, &arguments))
        status = arguments.exit_code;
    else if (!tokenize(&options, &arguments, &err))
        status = cli_error(command->name, "%s", err.message);
    ir_arena_fini(&arguments.arena);
    return status;
}

static const struct cli_group groups[] = {{"Options", flags}, {0}};

const struct cli_command tokenize_command = {
    .name = "anelm tokenize",
    .operands = "MODEL TEXT|-",
    .summary = "Prints the token ids of a text.",
    .min_operands = 2,
    .max_operands = 2,
    .groups = groups,
    .run = run,
};
