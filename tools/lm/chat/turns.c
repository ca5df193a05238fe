/* A turn's prompt is what the template writes for the messages before it, exactly as in a chat. Its
 * reply is what the template adds to that for the turn itself, up to the end of a turn; or, in a
 * template with generation blocks, up to the end of the last block. */
#include "tools/lm/chat/turns.h"

#include "ir/format/json.h"
#include "ir/support/vec.h"
#include "tools/lm/tokenizer/utf8.h"

#include <stdlib.h>

struct span {
    size_t begin, end;
};

struct builder {
    const struct chat_layout *layout;
    const struct chat_conversation *conversation;
    int32_t end_id;
    chat_example_sink *sink;
    void *user;
    struct ir_error *err;

    /* The example in hand. */
    struct ir_text text, marks;
    IR_VEC(struct span) replies;
    bool is_closed; /* Its last reply ends with the template's end of a turn. */
};

/* Renders the first `count` messages, and then `extra` if there is one. Takes over `extra`. */
static bool render(const struct builder *b, size_t count, json_t *extra, bool add_generation_prompt,
                   struct jinja_output *out)
{
    json_t *messages = json_array();
    for (size_t i = 0; i < count; i++)
        messages =
            ir_json_with_item(messages, json_incref(json_array_get(b->conversation->messages, i)));
    if (extra)
        messages = ir_json_with_item(messages, extra);
    struct chat_conversation part = {messages, b->conversation->tools, b->conversation->variables,
                                     add_generation_prompt};
    bool ok = messages ? chat_layout_render(b->layout, &part, out, b->err) : ir_fail_memory(b->err);
    json_decref(messages);
    return ok;
}

static bool encode_until(const struct builder *b, size_t end, struct token_list *out)
{
    out->count = 0;
    return chat_layout_encode(b->layout, b->text.bytes, (const uint8_t *)b->marks.bytes, end, out,
                              b->err);
}

/* A token that spans the start of a reply belongs to the reply. */
static bool mark_reply(const struct builder *b, struct span reply, const struct token_list *whole,
                       bool *counted)
{
    struct token_list part = {0};
    size_t first = 0;
    bool ok = encode_until(b, reply.begin, &part);
    while (first < part.count && first < whole->count && part.items[first] == whole->items[first])
        first++;
    ok = ok && encode_until(b, reply.end, &part);
    for (size_t i = first; i < part.count && i < whole->count; i++)
        counted[i] = true;
    free(part.items);
    return ok;
}

static bool flush(struct builder *b)
{
    if (!b->replies.count)
        return true;
    struct token_list tokens = {0};
    bool ok = encode_until(b, b->text.length, &tokens);
    bool *counted = calloc(tokens.count + 1, sizeof *counted);
    ok = ok && (counted || ir_fail_memory(b->err));
    for (size_t i = 0; ok && i < b->replies.count; i++)
        ok = mark_reply(b, b->replies.items[i], &tokens, counted);
    int32_t end_id = b->layout->end_of_turn_id >= 0 ? b->layout->end_of_turn_id : b->end_id;
    if (ok && !b->is_closed && end_id >= 0) {
        counted[tokens.count] = true;
        ok = ir_vec_push(&tokens, end_id) || ir_fail_memory(b->err);
    }
    ok = ok && b->sink(b->user, tokens.items, counted, tokens.count);
    free(counted);
    free(tokens.items);
    b->replies.count = 0;
    return ok;
}

static size_t shared_bytes(const char *a, const char *b)
{
    size_t count = 0;
    while (a[count] && a[count] == b[count])
        count++;
    while (count && utf8_is_continuation(a[count]))
        count--;
    return count;
}

/* Where the last message starts in `answered`, which need not begin with the prompt: a cue may open
 * a thought that a finished turn lacks. Then the message is found by putting another in its place.
 */
static bool find_reply(const struct builder *b, size_t index, const struct jinja_output *prompt,
                       const struct jinja_output *answered, size_t *out_begin)
{
    *out_begin = prompt->length;
    if (answered->length >= prompt->length &&
        memcmp(answered->text, prompt->text, prompt->length) == 0)
        return true;
    struct jinja_output other = {0};
    json_t *message = json_pack("{ss ss}", "role", "assistant", "content", CHAT_PLACEHOLDER);
    bool ok = message ? render(b, index, message, false, &other) : ir_fail_memory(b->err);
    *out_begin = ok ? shared_bytes(answered->text, other.text) : 0;
    jinja_output_fini(&other);
    return ok;
}

/* The end of the last token in the reply, of the template's own, that makes generation stop; or 0.
 */
static size_t find_closing(const struct builder *b, const struct jinja_output *answered,
                           struct span reply)
{
    for (size_t at = reply.end; at-- > reply.begin;) {
        int32_t id;
        if (answered->marks[at] & JINJA_FROM_DATA || utf8_is_continuation(answered->text[at]))
            continue;
        size_t length = tokenizer_added_at(b->layout->tokenizer, answered->text + at, &id);
        if (length &&
            (id == b->layout->end_of_turn_id || conventions_ends_text(b->layout->conventions, id)))
            return at + length;
    }
    return 0;
}

/* Cuts off what follows the model's part. Returns whether that ends with a token that closes it. */
static bool trim_reply(const struct builder *b, const struct jinja_output *answered,
                       struct span *reply)
{
    size_t closing = find_closing(b, answered, *reply), end = reply->end;
    while (end > reply->begin && !(answered->marks[end - 1] & JINJA_IN_GENERATION))
        end--;
    end = end > reply->begin ? end : reply->end;
    end -= utf8_trailing_space(answered->text + reply->begin, end - reply->begin);
    reply->end = closing ? closing : end;
    return closing;
}

static void append(struct builder *b, const struct jinja_output *from, struct span span)
{
    ir_text_append(&b->text, from->text + span.begin, span.end - span.begin);
    ir_text_append(&b->marks, (const char *)from->marks + span.begin, span.end - span.begin);
}

/* Extends the example in hand if the turn's prompt does, and else starts another. */
static bool join_turn(struct builder *b, const struct jinja_output *prompt,
                      const struct jinja_output *answered, struct span reply)
{
    bool extends = b->is_closed && b->text.length <= prompt->length &&
                   memcmp(prompt->text, b->text.bytes, b->text.length) == 0;
    if (!extends && !flush(b))
        return false;
    b->is_closed = trim_reply(b, answered, &reply);
    b->text.length = b->marks.length = 0;
    append(b, prompt, (struct span){0, prompt->length});
    append(b, answered, reply);
    return (!b->text.failed && !b->marks.failed &&
            ir_vec_push(&b->replies, (struct span){prompt->length, b->text.length})) ||
           ir_fail_memory(b->err);
}

static bool add_turn(struct builder *b, size_t index)
{
    struct jinja_output prompt = {0}, answered = {0};
    size_t begin;
    bool ok = render(b, index, NULL, true, &prompt) &&
              render(b, index + 1, NULL, false, &answered) &&
              find_reply(b, index, &prompt, &answered, &begin) &&
              join_turn(b, &prompt, &answered, (struct span){begin, answered.length});
    jinja_output_fini(&prompt);
    jinja_output_fini(&answered);
    return ok;
}

static bool is_counted(const json_t *message)
{
    const json_t *weight = json_object_get(message, "weight");
    return strcmp(ir_json_text(message, "role"), "assistant") == 0 &&
           !(json_is_number(weight) && json_number_value(weight) == 0);
}

bool chat_make_examples(const struct chat_layout *layout,
                        const struct chat_conversation *conversation, size_t first, int32_t end_id,
                        chat_example_sink *sink, void *user, struct ir_error *err)
{
    struct builder b = {layout, conversation, end_id, sink, user, .err = err};
    bool ok = true;
    /* No chat has the assistant speak first, so such a turn has no prompt to follow. */
    for (size_t i = first ? first : 1; ok && i < json_array_size(conversation->messages); i++)
        ok = !is_counted(json_array_get(conversation->messages, i)) || add_turn(&b, i);
    ok = ok && (b.replies.count || ir_fail(err, "the assistant has no reply to train on")) &&
         flush(&b);
    ir_text_fini(&b.text);
    ir_text_fini(&b.marks);
    free(b.replies.items);
    return ok;
}
