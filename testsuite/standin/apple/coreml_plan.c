/* MLComputePlan, which here gives the engine the ops whose results are fp16. */
#include "testsuite/standin/apple/coreml.h"

#include "ir/diag/error.h"
#include "ir/mil/text/parse.h"

#include <pthread.h>

static struct object *holder(enum kind kind, struct object *held)
{
    return object_adopt(make(kind), held);
}

/* An operation's children are its name and, unless it is a constant, its usage. */
static struct object *list_operations(const struct engine_files *files, bool with_engine)
{
    struct ir_arena arena = {0};
    struct ir_error err;
    struct ir_diags diags = ir_diags_into_error(&err);
    struct mil_program *mil = mil_parse(
        ir_source_create(&arena, "model.mil", files->text.bytes, files->text.size_bytes), &diags);
    insist(mil, "%s", err.message);
    struct object *operations = make(ARRAY);
    mil_for_each_statement (statement, &mil->functions->body) {
        struct object *operation = holder(
            ML_OPERATION, statement->opcode == MIL_CONST
                              ? make_string("const")
                              : make_string("%s.%s", mil->functions->opset, statement->op_name));
        bool on_engine = with_engine && statement->results->type->scalar == IR_STORE_F16;
        if (!mil_is_constant(statement))
            object_adopt(operation, holder(ML_USAGE, make(on_engine ? ML_ENGINE : ML_CPU)));
        object_adopt(operations, operation);
    }
    mil_program_destroy(mil);
    ir_arena_fini(&arena);
    return operations;
}

struct completion {
    const struct block *block;
    struct object *plan, *error;
};

static CALLED_BY_ANY_TYPE void *complete(void *argument)
{
    const struct completion *completion = argument;
    ((void (*)(const struct block *, struct object *, struct object *))completion->block->invoke)(
        completion->block, completion->plan, completion->error);
    return NULL;
}

/* The handler runs on another thread, and the plan is gone unless it retains it. */
METHOD(load_plan)
{
    struct completion completion = {.block = arguments[2].block};
    struct engine_files files;
    bool with_engine = coreml_may_use_engine(arguments[1].object) && !setting_is("plan", "cpu");
    if (call_fails("loadContentsOfURL:configuration:completionHandler:") ||
        setting_is("plan", "none") || !coreml_read_compiled(&files, arguments[0].object->bytes)) {
        fail_with(&completion.error, CORE_ML_ERROR "\"Failed to construct compute plan\"");
    } else {
        struct object *functions = make(DICTIONARY);
        dictionary_put(functions, "main",
                       holder(ML_FUNCTION, holder(ML_BLOCK, list_operations(&files, with_engine))));
        completion.plan = object_adopt(object_create(ML_PLAN),
                                       holder(ML_STRUCTURE, holder(ML_PROGRAM, functions)));
        engine_close_files(&files);
    }
    pthread_t thread;
    world_leave(NULL);
    insist(pthread_create(&thread, NULL, complete, &completion) == 0, "no thread can be had");
    pthread_join(thread, NULL);
    world_enter();
    if (completion.plan)
        object_release(completion.plan);
    return number_word(0);
}

METHOD(held)
{
    return object_word(child(self, 0));
}

METHOD(usage)
{
    const struct object *operation = arguments[0].object;
    return object_word(operation->children.count > 1 ? child(operation, 1) : NULL);
}

/* clang-format off */
const struct method coreml_plan_methods[] = {
    {'+', ML_PLAN, "loadContentsOfURL:configuration:completionHandler:", load_plan, {URL, ML_CONFIGURATION, BLOCK}, true},
    {'-', ML_PLAN, "computeDeviceUsageForMLProgramOperation:", usage, {ML_OPERATION}, false},
    {'-', ML_PLAN, "modelStructure", held, {0}, false},
    {'-', ML_STRUCTURE, "program", held, {0}, false},
    {'-', ML_PROGRAM, "functions", held, {0}, false},
    {'-', ML_FUNCTION, "block", held, {0}, false},
    {'-', ML_BLOCK, "operations", held, {0}, false},
    {'-', ML_OPERATION, "operatorName", held, {0}, false},
    {'-', ML_USAGE, "preferredComputeDevice", held, {0}, false},
    {0},
};
/* clang-format on */
