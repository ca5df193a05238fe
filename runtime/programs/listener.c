/* Turns what a back end says about a statement into what the caller can read. */
#include "runtime/programs/launch.h"
#include "runtime/type.h"

struct rt_remark {
    const struct mil_statement *statement;
    struct ir_place place;
    bool warned;
};

static void place_statements(struct rt_launch *launch)
{
    const struct rt_artifact *artifact = launch->context->artifact;
    struct ir_location_reader reader = {.at = launch->described->locations,
                                        .calls = launch->described->calls};
    mil_for_each_statement (statement, &launch->source.function->body) {
        struct rt_remark *remark = &launch->remarks[statement->index];
        remark->statement = statement;
        if (!ir_locations_next(artifact->manifest, &reader, &remark->place))
            remark->place = (struct ir_place){.path = statement->loc.source->path,
                                              .line = statement->loc.line,
                                              .column = statement->loc.column};
    }
}

static const struct anert_call *public_call(const struct rt_context *context,
                                            const struct ir_manifest_call *call)
{
    return call ? &context->calls[call - context->artifact->manifest->calls] : NULL;
}

static bool publish_calls(struct rt_context *context)
{
    const struct ir_manifest *manifest = context->artifact->manifest;
    if (context->calls || !manifest->call_count)
        return true;
    context->calls = ir_arena_array(context->arena, manifest->call_count, sizeof *context->calls);
    for (size_t i = 0; context->calls && i < manifest->call_count; i++) {
        struct ir_place site = ir_call_site(manifest, &manifest->calls[i]);
        context->calls[i] = (struct anert_call){manifest->calls[i].callee, site.path, site.line,
                                                site.column, public_call(context, site.call)};
    }
    return context->calls != NULL;
}

/* NULL when there is no such statement, or no memory. */
static struct rt_remark *find_remark(struct rt_launch *launch, size_t index)
{
    const struct mil_block *body = &launch->source.function->body;
    if (index >= body->statement_count || !publish_calls(launch->context))
        return NULL;
    if (!launch->remarks) {
        launch->remarks =
            ir_arena_array(launch->context->arena, body->statement_count, sizeof *launch->remarks);
        if (!launch->remarks)
            return NULL;
        place_statements(launch);
    }
    return &launch->remarks[index];
}

static struct anert_value describe(const struct rt_launch *launch, const struct rt_remark *remark)
{
    const struct mil_statement *statement = remark->statement;
    return (struct anert_value){.function = launch->source.function->name,
                                .name = statement->result_count ? statement->results[0].name : "",
                                .op = statement->op_name,
                                .file = remark->place.path,
                                .line = remark->place.line,
                                .column = remark->place.column,
                                .call = public_call(launch->context, remark->place.call)};
}

/* Only a run's first warning is a cause, and the rest are its effects. A statement that overflows
 * tends to do so on every run, and once is enough to hear of it. */
static void warn(void *user, size_t statement, const char *message)
{
    struct rt_launch *launch = user;
    if (launch->context->warned)
        return;
    launch->context->warned = true;
    struct rt_remark *remark = find_remark(launch, statement);
    if (!remark) {
        rt_warn(launch->context->device, "%s: %s", launch->context->artifact->path, message);
    } else if (!remark->warned) {
        remark->warned = true;
        struct anert_value value = describe(launch, remark);
        if (value.line)
            rt_warn(launch->context->device, "%s:%u:%u: %s", value.file, value.line, value.column,
                    message);
        else
            rt_warn(launch->context->device, "%s: %s", value.file, message);
    }
}

static void observe(void *user, size_t statement, const struct ir_type *type, const float *data)
{
    struct rt_launch *launch = user;
    const struct rt_remark *remark = find_remark(launch, statement);
    if (!remark)
        return;
    struct anert_value value = describe(launch, remark);
    value.type = rt_public_type(type);
    value.data = data;
    launch->context->observer(launch->context->observer_user, &value);
}

struct rt_listener rt_launch_listener(struct rt_launch *launch)
{
    return (struct rt_listener){warn, launch->context->observer ? observe : NULL, launch};
}
