#include "tools/lm/training/examples.h"

#include "ir/support/integers.h"

#include <inttypes.h>
#include <stdlib.h>

bool examples_start(struct examples *examples, size_t line)
{
    return ir_vec_push(&examples->list, (struct example){examples->tokens.count, 0, line});
}

bool examples_add_token(struct examples *examples, int32_t token, bool counted)
{
    examples->list.items[examples->list.count - 1].length++;
    return ir_vec_push(&examples->tokens, token) && ir_vec_push(&examples->counted, counted);
}

/* Examples that did not fit. */
struct tally {
    size_t count, first_line;
};

static void count(struct tally *tally, size_t line)
{
    if (!tally->count++)
        tally->first_line = line;
}

static void describe(const struct data *data, struct tally tally, const char *fate,
                     struct ir_error *out)
{
    ir_error_set(out, "%s:%zu: this record and %zu more %s --seq %" PRId64, data->path,
                 tally.first_line, tally.count - 1, fate, data->sequence_length);
}

static bool add_window(const struct examples *examples, const struct example *example,
                       size_t length, size_t first_target, struct data *data)
{
    struct data_window window = {data->tokens.count, (int32_t)length, (int32_t)first_target};
    bool ok = ir_vec_push(&data->windows, window) &&
              token_list_append(&data->tokens, examples->tokens.items + example->start, length);
    for (size_t i = 0; ok && i < length; i++)
        ok = ir_vec_push(&data->counted,
                         i >= first_target && examples->counted.items[example->start + i]);
    data->has_examples = true;
    return ok;
}

bool examples_fit(const struct examples *examples, struct data *data,
                  const struct data_options *options, bool has_other_data, struct ir_error *err)
{
    for (size_t i = 0; data->has_conversations && i < examples->list.count; i++) {
        int64_t needed =
            ir_min((int64_t)examples->list.items[i].length - 1, options->longest_length);
        data->sequence_length = ir_max(data->sequence_length, needed);
    }
    struct tally cut = {0}, dropped = {0};
    size_t full = (size_t)data->sequence_length + 1;
    for (size_t i = 0; i < examples->list.count; i++) {
        const struct example *example = &examples->list.items[i];
        size_t length = example->length < full ? example->length : full, first_target = 1;
        while (first_target < length && !examples->counted.items[example->start + first_target])
            first_target++;
        if (first_target >= length)
            count(&dropped, example->line);
        else if (!add_window(examples, example, length, first_target, data))
            return ir_fail_memory(err);
        else if (length < example->length)
            count(&cut, example->line);
    }

    struct ir_error message;
    if (dropped.count) {
        describe(data, dropped, "are left out: no token of the completion lies within", &message);
        if (!data->has_examples && !has_other_data)
            return ir_fail(err, "%s", message.message);
        options->warn(options->user, message.message);
    }
    if (cut.count) {
        describe(data, cut, "are cut short to fit", &message);
        options->warn(options->user, message.message);
    }
    return true;
}

void examples_fini(struct examples *examples)
{
    free(examples->list.items);
    free(examples->tokens.items);
    free(examples->counted.items);
}
