/* The values of a model's inputs: from the files that --input names, or at random. */
#include "ir/eval/random.h"
#include "ir/format/npy.h"
#include "ir/support/file.h"
#include "ir/support/fp16.h"
#include "ir/support/suggest.h"
#include "ir/support/text.h"
#include "tools/anert/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_LISTED = 8 };

static const struct anert_tensor *input_at(const struct session *session, size_t index)
{
    return anert_model_tensor(session->model, ANERT_INPUT, index);
}

/* A state starts as zeros, and so needs no values. */
static bool is_missing(const struct session *session, size_t index)
{
    return !session->inputs[index].data && !input_at(session, index)->is_state;
}

/* Lists the inputs, or those that have no values yet. */
static void list_inputs(const struct session *session, bool missing_only, struct ir_text *out)
{
    size_t listed = 0;
    for (size_t i = 0; i < session->input_count; i++) {
        struct ir_type type = session_type(input_at(session, i));
        if ((!missing_only || is_missing(session, i)) && listed++ < MAX_LISTED)
            ir_text_printf(out, "%s'%s' (%s)", listed > 1 ? ", " : "", input_at(session, i)->name,
                           ir_spell_type(&type).text);
    }
    if (listed > MAX_LISTED)
        ir_text_printf(out, " and %zu more", listed - MAX_LISTED);
}

static bool fail_unknown(const struct session *session, const char *argument, struct ir_error *err)
{
    struct ir_text name = {0}, list = {0};
    ir_text_append(&name, argument, strcspn(argument, "="));
    struct ir_suggestion suggestion = {.typed = ir_text_string(&name)};
    for (size_t i = 0; i < session->input_count; i++)
        ir_suggest(&suggestion, input_at(session, i)->name);
    list_inputs(session, false, &list);
    if (suggestion.best)
        ir_error_set(err, "the model has no input '%s'; did you mean '%s'?", suggestion.typed,
                     suggestion.best);
    else
        ir_error_set(err, "the model has no input '%s'; it takes %s", suggestion.typed,
                     list.length ? ir_text_string(&list) : "none");
    ir_text_fini(&name);
    ir_text_fini(&list);
    return false;
}

/* Names and paths may both hold "=", so the longest name that fits decides where to split. */
static bool split_argument(const struct session *session, const char *argument, size_t *out_index,
                           const char **out_path, struct ir_error *err)
{
    *out_path = argument;
    for (size_t i = 0; i < session->input_count; i++) {
        size_t length = strlen(input_at(session, i)->name);
        if (strncmp(argument, input_at(session, i)->name, length) == 0 && argument[length] == '=' &&
            argument + length >= *out_path) {
            *out_index = i;
            *out_path = argument + length + 1;
        }
    }
    return *out_path != argument || fail_unknown(session, argument, err);
}

static void warn_of_overflow(const struct session *session, const struct anert_tensor *input,
                             const struct ir_tensor *values)
{
    int64_t count = 0;
    double largest = 0;
    for (int64_t i = 0, size = input->needs_f16_range ? ir_tensor_count(values) : 0; i < size;
         i++) {
        double value = ir_tensor_get(values, i);
        if (fabs(value) > IR_F16_MAX && isfinite(value) && isinf(ir_f16_round(value))) {
            count++;
            largest = fabs(value) > fabs(largest) ? value : largest;
        }
    }
    if (count)
        fprintf(stderr,
                "%s: warning: input '%s' overflows fp16, whose largest number is 65504, in %" PRId64
                " element%s (up to %g); the engine would see infinity\n",
                session->command, input->name, count, count == 1 ? "" : "s", largest);
}

static bool read_input(struct session *session, const char *argument, struct ir_error *err)
{
    size_t index = 0;
    const char *path;
    if (!split_argument(session, argument, &index, &path, err))
        return false;
    const struct anert_tensor *input = input_at(session, index);
    if (session->inputs[index].data)
        return ir_fail(err, "input '%s' is given twice", input->name);
    struct ir_type type = session_type(input);
    struct ir_tensor values;
    if (!ir_npy_read_as(path, &type, &values, err))
        return ir_fail_in(err, "input '%s'", input->name);
    warn_of_overflow(session, input, &values);
    bool ok = ir_tensor_convert(&values, ir_storage_of(type.dtype), &session->inputs[index], err);
    ir_tensor_release(&values);
    return ok;
}

static bool fail_missing(const struct session *session, struct ir_error *err)
{
    struct ir_text list = {0};
    list_inputs(session, true, &list);
    ir_error_set(err, "no values for input %s; give --input NAME=FILE.npy, or --random",
                 ir_text_string(&list));
    ir_text_fini(&list);
    return false;
}

static bool make_up_input(struct session *session, size_t index, struct ir_error *err)
{
    if (!session->options->random)
        return fail_missing(session, err);
    const struct anert_tensor *input = input_at(session, index);
    struct ir_type type = session_type(input);
    if (!ir_tensor_create(&session->inputs[index], &type, ir_storage_of(type.dtype), err))
        return false;
    struct ir_random random = ir_random_start((uint64_t)session->options->seed, input->name);
    ir_random_fill(&random, &session->inputs[index], 1);
    return true;
}

static bool gather(struct session *session, struct ir_error *err)
{
    size_t count = anert_model_count(session->model, ANERT_INPUT);
    session->inputs = calloc(count + 1, sizeof *session->inputs);
    if (!session->inputs)
        return ir_fail_memory(err);
    session->input_count = count;
    const struct cli_list *arguments = &session->options->inputs;
    for (size_t i = 0; i < arguments->count; i++) {
        if (!read_input(session, arguments->items[i], err))
            return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (is_missing(session, i) && !make_up_input(session, i, err))
            return false;
    }
    return true;
}

bool session_gather_inputs(struct session *session)
{
    struct ir_error err;
    bool ok = gather(session, &err);
    if (!ok)
        cli_error(session->command, "%s", err.message);
    return ok;
}

struct anert_shape *session_input_shapes(const struct session *session, struct ir_arena *arena,
                                         size_t *out_count)
{
    const struct cli_list *arguments = &session->options->inputs;
    struct anert_shape *shapes = ir_arena_array(arena, arguments->count, sizeof *shapes);
    *out_count = 0;
    for (size_t i = 0; shapes && i < arguments->count; i++) {
        /* The model's names are not known yet, so the path is what names a file. */
        const char *argument = arguments->items[i], *equals = strchr(argument, '=');
        while (equals && ir_path_kind(equals + 1) != IR_PATH_FILE)
            equals = strchr(equals + 1, '=');
        struct ir_tensor values;
        struct ir_error ignored;
        if (!equals || !ir_npy_read(equals + 1, &values, &ignored))
            continue;
        struct anert_shape *shape = &shapes[(*out_count)++];
        shape->name = ir_arena_strndup(arena, argument, (size_t)(equals - argument));
        shape->rank = values.type.rank;
        memcpy(shape->dims, values.type.dims, sizeof shape->dims);
        ir_tensor_release(&values);
    }
    return shapes;
}
