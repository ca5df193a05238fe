#include "testsuite/standin/apple/engine.h"

#include "ir/diag/error.h"
#include "ir/mil/text/parse.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_LOADED 128
#define PAUSE_SECONDS 15
#define NAN_BYTE 0xff /* In fp16 and fp32 alike. */

bool engine_read_files(struct engine_files *out, const char *folder)
{
    struct ir_arena arena = {0};
    struct ir_error ignored;
    *out = (struct engine_files){0};
    bool found = ir_file_read(&out->text, ir_path_join(&arena, folder, "model.mil"), &ignored);
    if (found)
        ir_file_read(&out->blob, ir_path_join(&arena, folder, "weights/weight.bin"), &ignored);
    ir_arena_fini(&arena);
    return found;
}

void engine_close_files(struct engine_files *files)
{
    ir_file_close(&files->text);
    ir_file_close(&files->blob);
    *files = (struct engine_files){0};
}

bool engine_has_rule(enum ir_rule rule)
{
    return !setting_is("allow", ir_rule_table[rule].name);
}

static struct ir_target engine_target(void)
{
    struct ir_target target = {.chip = IR_CHIP_M4};
    const char *number = setting("chip") ? strpbrk(setting("chip"), "123456") : NULL;
    if (number)
        target.chip = (enum ir_chip)(IR_CHIP_M1 + *number - '1');
    for (int rule = 0; rule < IR_RULE_COUNT; rule++) {
        if (!engine_has_rule((enum ir_rule)rule))
            ir_target_allow(&target, (enum ir_rule)rule);
    }
    return target;
}

static void check_text(const struct engine_files *files, const struct mil_program *mil)
{
    const struct mil_function *function = mil->functions;
    insist(function && !function->next && strcmp(function->name, "main") == 0,
           "a program must hold one function, named main");
    insist(files->from_core_ml || strstr(files->text.bytes, "buildInfo"),
           "a program must have its buildInfo");
    insist(!setting("macos") ||
               strtol(setting("macos"), NULL, 10) + 3 >= mil_opset_number(function),
           "this system does not know opset %s", function->opset);
    mil_for_each_statement (statement, &function->body) {
        const struct mil_value *value = statement->results->value;
        insist(!value || value->kind != MIL_BLOB || strcmp(value->blob.path, BLOB_PATH) == 0,
               "the one blob file must be " BLOB_PATH);
    }
}

static void destroy(struct engine_program *program)
{
    if (program->loaded)
        rt_backend_sim.unload(program->sim, program->loaded);
    if (program->sim)
        rt_backend_sim.close(program->sim);
    if (program->mil)
        mil_program_destroy(program->mil);
    ir_arena_fini(&program->arena);
    free(program);
}

static bool load_into_sim(struct engine_program *program, const struct engine_files *files,
                          struct ir_error *err)
{
    const struct mil_block *body = &program->mil->functions->body;
    program->input_count = body->input_count;
    program->port_count = body->input_count + body->output_count;
    program->ports = ir_arena_array(&program->arena, program->port_count, sizeof *program->ports);
    struct rt_port *ports = ir_arena_array(&program->arena, program->port_count, sizeof *ports);
    insist(program->ports && ports, "out of memory");
    for (size_t i = 0; i < program->port_count; i++) {
        bool output = i >= body->input_count;
        const struct mil_var *var =
            output ? body->outputs[i - body->input_count].var : body->inputs[i].var;
        ports[i].name = var->name;
        if (!mil_type_to_ir(var->type, &ports[i].type, err))
            return false;
        program->ports[i] = (struct engine_port){.name = var->name,
                                                 .type = ports[i].type,
                                                 .output = output,
                                                 .dropped = !output && !var->use_count &&
                                                            setting_is("unread", "dropped")};
    }
    struct ir_target target = engine_target();
    struct rt_source source = {.mil = program->mil,
                               .function = program->mil->functions,
                               .blob = {files->blob.bytes, files->blob.size_bytes},
                               .target = &target,
                               .mixed = files->from_core_ml,
                               .ports = ports,
                               .input_count = body->input_count,
                               .output_count = body->output_count};
    return rt_backend_sim.open(&(struct anert_device_options){0}, &program->sim, err) == ANERT_OK &&
           rt_backend_sim.load(program->sim, &source, &program->loaded, err) == ANERT_OK;
}

/* The error has Apple's word for the failure, which says as little as Apple's does. */
static struct engine_program *build(const struct engine_files *files, struct ir_error *err)
{
    struct engine_program *program = allocate(sizeof *program);
    struct ir_diags diags = ir_diags_into_error(err);
    const char *text = ir_arena_copy(&program->arena, files->text.bytes, files->text.size_bytes);
    struct ir_source *source =
        ir_source_create(&program->arena, "model.mil", text, files->text.size_bytes);
    insist(text && source, "out of memory");
    if ((program->mil = mil_parse(source, &diags))) {
        check_text(files, program->mil);
        if (load_into_sim(program, files, err))
            return program;
    }
    ir_error_set(err, program->mil ? "CompilationFailure" : "InvalidMILProgram");
    destroy(program);
    return NULL;
}

static bool text_has(const struct engine_files *files, const char *key)
{
    return setting(key) && strstr(files->text.bytes, setting(key));
}

static bool is_within(const struct engine_program *program, const char *limit)
{
    return program->mil->functions->body.statement_count <= number_setting(limit, LONG_MAX);
}

/* Once through stdio, and once past it. */
static void make_noise(void)
{
    static const char words[] = "E5RT encountered an STL exception. ";
    if (!setting_is("stdout", "noisy"))
        return;
    fputs(words, stdout);
    insist(write(STDOUT_FILENO, words, sizeof words - 1) > 0, "stdout is closed");
}

bool engine_will_run(const struct engine_program *program)
{
    return is_within(program, "runs");
}

bool engine_compile(const struct engine_files *files, const char *call, struct ir_error *err)
{
    static double ready_at_seconds;
    insist(files->from_core_ml || world_seconds() >= ready_at_seconds,
           "a compile follows a failed one too soon");
    insist(!text_has(files, "crash"), "crashing, as asked");
    while (text_has(files, "hang"))
        pause();
    counts.compiles++;
    make_noise();
    ir_error_set(err, "CompilationFailure");
    struct engine_program *program = call_fails(call) ? NULL : build(files, err);
    bool compiled = program && (is_within(program, "compiles") ||
                                (files->from_core_ml && setting_is("spare", "coreml")));
    if (program)
        destroy(program);
    if (!compiled && !files->from_core_ml)
        ready_at_seconds = world_seconds() + PAUSE_SECONDS;
    return compiled;
}

static void lay_out(struct engine_port *port, size_t align_bytes, bool dense)
{
    const struct ir_type *type = &port->type;
    port->width = ir_row_length(type);
    port->height = type->rank >= 2 ? type->dims[type->rank - 2] : 1;
    port->batches = type->rank >= 4 ? type->dims[0] : 1;
    port->channels = ir_type_count(type) / port->width / port->height / port->batches;
    port->row_stride = rt_layout_of(type, type->dtype, align_bytes).row_stride_bytes +
                       (!dense && setting_is("strides", "wide") ? 192 : 0);
    size_t gap = !dense && setting_is("strides", "uneven") ? 64 : 0;
    port->plane_stride = (size_t)port->height * port->row_stride + gap;
    port->batch_stride = (size_t)port->channels * port->plane_stride + gap;
    port->size_bytes = (size_t)port->batches * port->batch_stride;
}

struct engine_program *engine_load(const struct engine_files *files, const char *route,
                                   size_t align_bytes)
{
    if (!files->from_core_ml && (engine_is_busy() || counts.loaded >= MAX_LOADED))
        return NULL;
    struct ir_error err;
    struct engine_program *program = build(files, &err);
    insist(program, "a compiled program does not load: %s", err.message);
    program->route = route;
    for (size_t i = 0; i < program->port_count; i++)
        lay_out(&program->ports[i], align_bytes, files->from_core_ml);
    counts.loaded++;
    counts.loads++;
    return program;
}

void engine_unload(struct engine_program *program)
{
    counts.loaded--;
    destroy(program);
}

/* Between a port's memory and sim's own buffer for it. */
static void copy_rows(const struct engine_port *port, char *memory, char *rows, size_t stride)
{
    size_t row_bytes = (size_t)port->width * ir_dtype_bytes(port->type.dtype);
    for (int64_t n = 0; n < port->batches; n++) {
        for (int64_t c = 0; c < port->channels; c++) {
            char *at = memory + (size_t)n * port->batch_stride + (size_t)c * port->plane_stride;
            for (int64_t h = 0; h < port->height; h++, at += port->row_stride, rows += stride)
                memcpy(port->output ? at : rows, port->output ? rows : at, row_bytes);
        }
    }
}

static void ignore_warning(void *user, size_t statement, const char *message)
{
    (void)user, (void)statement, (void)message;
}

void engine_run(const struct engine_program *program, const struct rt_buffer *memory)
{
    const struct rt_layout *layouts = program->loaded->layouts;
    struct rt_buffer *own = allocate(program->port_count * sizeof *own);
    struct rt_buffer **buffers = allocate(program->port_count * sizeof *buffers);
    for (size_t i = 0; i < program->port_count; i++) {
        const struct engine_port *port = &program->ports[i];
        own[i] = (struct rt_buffer){allocate(layouts[i].size_bytes), layouts[i].size_bytes};
        buffers[i] = &own[i];
        if (!port->output && !port->dropped)
            copy_rows(port, memory[i].data, own[i].data, layouts[i].row_stride_bytes);
        for (size_t other = 0; port->output && other < i; other++)
            insist(memory[other].data != memory[i].data, "output '%s' shares its memory",
                   port->name);
    }
    struct ir_error err;
    struct rt_call call = {.program = program->loaded, .buffers = buffers};
    struct rt_listener listener = {.warn = ignore_warning};
    insist(rt_backend_sim.run(program->sim, &call, &listener, &err) == ANERT_OK, "%s", err.message);
    for (size_t i = 0; i < program->port_count; i++) {
        const struct engine_port *port = &program->ports[i];
        if (port->output) {
            memset(memory[i].data, NAN_BYTE, memory[i].size_bytes);
            copy_rows(port, memory[i].data, own[i].data, layouts[i].row_stride_bytes);
            if (setting_is("wrong", program->route) || !is_within(program, "right"))
                ir_store_element(port->type.dtype, memory[i].data, 0, 1234);
        }
        free(own[i].data);
    }
    free(buffers);
    free(own);
    counts.runs++;
    make_noise();
}
