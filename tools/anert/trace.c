/* Records the reference's values, and holds those of `sim` against them as they come. */
#include "tools/anert/trace.h"

#include "ir/support/suggest.h"
#include "ir/support/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { WIDEST_NAME = 32 };

static struct ir_tensor tensor_of(const struct anert_value *value)
{
    struct ir_type type = session_type(&(struct anert_tensor){.type = value->type});
    return ir_tensor_borrow(&type, IR_STORE_F32, value->data);
}

static void fail_spool(struct trace *trace)
{
    cli_error(trace->session->command, "cannot keep the reference's values in a temporary file: %s",
              strerror(errno));
    trace->failed = true;
}

/* A value goes by its name, or by FUNCTION.NAME. */
static bool is_called(const struct anert_value *value, const char *name)
{
    size_t length = strlen(value->function);
    if (strncmp(name, value->function, length) == 0 && name[length] == '.')
        name += length + 1;
    return strcmp(name, value->name) == 0 || strcmp(name, "all") == 0;
}

static void dump(struct trace *trace, const struct anert_value *value, const char *suffix)
{
    bool wanted = false;
    for (size_t i = 0; i < trace->dumps.count; i++)
        wanted |= is_called(value, trace->dumps.items[i]);
    if (!wanted)
        return;
    struct ir_text name = {0};
    if (strcmp(value->function, "main") != 0)
        ir_text_printf(&name, "%s.", value->function);
    ir_text_printf(&name, "%s%s", value->name, suffix);
    struct ir_tensor tensor = tensor_of(value);
    if (tensor.type.dtype == IR_F16)
        tensor.type.dtype = IR_F32;
    trace->failed |=
        !session_save(trace->session, trace->dump_folder, ir_text_string(&name), &tensor);
    ir_text_fini(&name);
}

void trace_record(void *user, const struct anert_value *value)
{
    struct trace *trace = user;
    if (trace->failed)
        return;
    if (!trace->spool)
        trace->spool = tmpfile();
    struct ir_tensor tensor = tensor_of(value);
    if (!trace->spool ||
        !ir_vec_push(&trace->rows, (struct trace_row){*value, .offset = ftello(trace->spool)}) ||
        fwrite(tensor.data, ir_tensor_bytes(&tensor), 1, trace->spool) != 1) {
        fail_spool(trace);
        return;
    }
    dump(trace, value, ".fp32");
}

/* Both runs go in one order, and the second leaves some values out. */
static struct trace_row *find_row(struct trace *trace, const struct anert_value *value)
{
    while (trace->next_row < trace->rows.count) {
        struct trace_row *row = &trace->rows.items[trace->next_row++];
        if (strcmp(row->value.name, value->name) == 0 &&
            strcmp(row->value.function, value->function) == 0)
            return row;
    }
    return NULL;
}

void trace_compare(void *user, const struct anert_value *value)
{
    struct trace *trace = user;
    struct trace_row *row = trace->failed ? NULL : find_row(trace, value);
    if (!row)
        return;
    struct ir_tensor tensor = tensor_of(value), reference;
    struct ir_error err;
    if (ir_tensor_create(&reference, &tensor.type, IR_STORE_F32, &err) &&
        fseeko(trace->spool, row->offset, SEEK_SET) == 0 &&
        fread(reference.data, ir_tensor_bytes(&reference), 1, trace->spool) == 1) {
        row->gap = gap_between(&tensor, &reference);
        row->compared = true;
        dump(trace, value, "");
    } else {
        fail_spool(trace);
    }
    ir_tensor_release(&reference);
}

bool trace_check_dumps(const struct trace *trace)
{
    for (size_t i = 0; i < trace->dumps.count; i++) {
        struct ir_suggestion suggestion = {.typed = trace->dumps.items[i]};
        size_t at = 0;
        for (; at < trace->rows.count && !is_called(&trace->rows.items[at].value, suggestion.typed);
             at++)
            ir_suggest(&suggestion, trace->rows.items[at].value.name);
        if (at < trace->rows.count)
            continue;
        if (suggestion.best)
            cli_error(trace->session->command,
                      "the model computes no value '%s'; did you mean '%s'?", suggestion.typed,
                      suggestion.best);
        else
            cli_error(trace->session->command,
                      "the model computes no value '%s'; a run without --dump lists them",
                      suggestion.typed);
        return false;
    }
    return true;
}

void trace_print_rows(const struct trace *trace)
{
    int width = (int)strlen("value");
    for (size_t i = 0; i < trace->rows.count; i++) {
        size_t length = strlen(trace->rows.items[i].value.name);
        width = length > (size_t)width && length <= WIDEST_NAME ? (int)length : width;
    }
    const char *function = "";
    for (size_t i = 0; i < trace->rows.count; i++) {
        const struct trace_row *row = &trace->rows.items[i];
        if (!row->compared)
            continue;
        if (strcmp(function, row->value.function) != 0) {
            function = row->value.function;
            printf("function %s, sim against fp32\n  %-*s %-13s", function, width, "value", "op");
            gap_print_headings();
            printf("  source\n");
        }
        printf("  %-*s %-13s", width, row->value.name, row->value.op);
        gap_print(&row->gap);
        printf("  %s:%" PRIu32 "\n", row->value.file, row->value.line);
    }
    putchar('\n');
}

void trace_fini(struct trace *trace)
{
    if (trace->spool)
        fclose(trace->spool);
    free(trace->rows.items);
}
