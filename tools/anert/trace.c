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

bool trace_save(struct trace *trace, const char *name, const char *suffix, struct ir_tensor tensor)
{
    if (tensor.type.dtype == IR_F16)
        tensor.type.dtype = IR_F32;
    struct ir_text file = {0};
    ir_text_printf(&file, "%s%s%s", name, suffix ? "." : "", suffix ? suffix : "");
    bool ok = session_save(trace->session, trace->dump_folder, ir_text_string(&file), &tensor);
    ir_text_fini(&file);
    return ok;
}

/* The caller releases `out`, even after a failure. */
static bool read_reference(struct trace *trace, const struct trace_row *row, struct ir_tensor *out)
{
    struct ir_type type = tensor_of(&row->value).type;
    struct ir_error err;
    if (!ir_tensor_create(out, &type, IR_STORE_F32, &err) ||
        fseeko(trace->spool, row->offset, SEEK_SET) != 0 ||
        fread(out->data, ir_tensor_bytes(out), 1, trace->spool) != 1)
        fail_spool(trace);
    return !trace->failed;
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
        fwrite(tensor.data, ir_tensor_bytes(&tensor), 1, trace->spool) != 1)
        fail_spool(trace);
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
    if (read_reference(trace, row, &reference)) {
        row->stats = error_stats_between(&tensor, &reference);
        row->compared = true;
        trace->failed = row->dump_name && !trace_save(trace, row->dump_name, NULL, tensor);
    }
    ir_tensor_release(&reference);
}

/* anec's MIL names are those of the source with a number added: h becomes h_2. */
static size_t stem_length(const char *name)
{
    const char *mark = strrchr(name, '_');
    return mark && !mark[1 + strspn(mark + 1, "0123456789")] ? (size_t)(mark - name) : strlen(name);
}

static bool is_called(const struct anert_value *value, const char *name)
{
    size_t length = strlen(value->function), stem = stem_length(value->name);
    if (strncmp(name, value->function, length) == 0 && name[length] == '.')
        name += length + 1;
    return strcmp(name, "all") == 0 || strcmp(name, value->name) == 0 ||
           (strncmp(name, value->name, stem) == 0 && !name[stem]);
}

static bool fail_unknown(struct trace *trace, const char *name)
{
    struct ir_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < trace->rows.count; i++) {
        const char *known = trace->rows.items[i].value.name;
        const char *stem = ir_arena_strndup(&trace->arena, known, stem_length(known));
        ir_suggest(&suggestion, stem ? stem : known);
    }
    if (suggestion.best)
        cli_error(trace->session->command, "the model computes no value '%s'; did you mean '%s'?",
                  name, suggestion.best);
    else
        cli_error(trace->session->command,
                  "the model computes no value '%s'; a run without --dump lists them, and anec's "
                  "-O0 keeps more",
                  name);
    return false;
}

bool trace_dump(struct trace *trace, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < trace->rows.count; i++)
        count += is_called(&trace->rows.items[i].value, name);
    bool ok = count || fail_unknown(trace, name);
    for (size_t i = 0; ok && i < trace->rows.count; i++) {
        struct trace_row *row = &trace->rows.items[i];
        if (row->dump_name || !is_called(&row->value, name))
            continue;
        if (count == 1 && strcmp(name, "all") != 0)
            row->dump_name = name;
        else
            row->dump_name =
                ir_arena_printf(&trace->arena, "%s.%s", row->value.function, row->value.name);
        if (!row->dump_name) {
            cli_error(trace->session->command, "out of memory");
            return false;
        }
        struct ir_tensor reference;
        ok = read_reference(trace, row, &reference) &&
             trace_save(trace, row->dump_name, "fp32", reference);
        ir_tensor_release(&reference);
    }
    return ok;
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
            error_stats_print_headings();
            printf("  source\n");
        }
        printf("  %-*s %-13s", width, row->value.name, row->value.op);
        error_stats_print(&row->stats);
        printf("  %s", row->value.file);
        if (row->value.line)
            printf(":%" PRIu32, row->value.line);
        putchar('\n');
    }
    putchar('\n');
}

void trace_fini(struct trace *trace)
{
    if (trace->spool)
        fclose(trace->spool);
    free(trace->rows.items);
    ir_arena_fini(&trace->arena);
}
