/* Asks a language model one question, and prints the answer as it comes.
 *
 *   cc examples/ask_model.c $(pkg-config --cflags --libs anelm) -o ask_model
 *   ./ask_model HuggingFaceTB/SmolLM2-135M-Instruct "What is the capital of France?"
 */
#include <anelm.h>
#include <stdio.h>

static bool print_piece(void *stream, const struct anelm_piece *piece)
{
    return fputs(piece->text, stream) >= 0 && fflush(stream) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL QUESTION\n", argv[0]);
        return 2;
    }
    const struct anelm_message question = {"user", argv[2]};
    struct anelm_request request = anelm_default_request();
    request.prompt.messages = &question;
    request.prompt.message_count = 1;
    request.max_tokens = 64;
    request.callback = print_piece;
    request.user = stdout;

    struct anelm_model *model;
    const struct anelm_reply *reply;
    struct anelm_error err;
    bool ok = anelm_open(argv[1], NULL, &model, &err) == ANELM_OK &&
              anelm_generate(model, &request, &reply, &err) == ANELM_OK;
    if (ok)
        printf("\n%zu tokens in and %zu out, on %s\n", reply->prompt_token_count,
               reply->token_count, anelm_get_info(model)->decode->backend);
    else
        fprintf(stderr, "%s\n", err.message);
    anelm_close(model);
    return ok ? 0 : 1;
}
