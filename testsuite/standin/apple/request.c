/* _ANERequest, and evaluating one. */
#include "testsuite/standin/apple/model.h"

#include <stdlib.h>

#define INFERENCE_ERROR \
    "Error Domain=com.apple.appleneuralengine Code=8 \"status=0x1d : Program Inference error\""

size_t request_index(const struct engine_program *program, const struct engine_port *port)
{
    size_t index = 0;
    for (const struct engine_port *other = program->ports;
         other < program->ports + program->port_count; other++) {
        if (other->output != port->output || other->dropped)
            continue;
        if (!engine_has_rule(IR_RULE_PORT_ORDER))
            index += other < port;
        else if (setting_is("order", "reversed"))
            index += strcmp(other->name, port->name) > 0;
        else
            index += strcmp(other->name, port->name) < 0;
    }
    return index;
}

METHOD(wrap_surface)
{
    return object_word(object_adopt(make(SURFACE_OBJECT), arguments[0].object));
}

static void check_side(const struct object *surfaces, const struct object *indices)
{
    insist(surfaces->children.count == indices->children.count, "each surface needs one index");
    for (size_t i = 0; i < surfaces->children.count; i++) {
        expect(child(surfaces, i), SURFACE_OBJECT, "a request");
        insist(expect(child(indices, i), NUMBER, "an index")->number == (int64_t)i,
               "indices must count up from 0");
    }
}

/* Its children are the array of inputs and that of outputs. */
METHOD(new_request)
{
    check_side(arguments[0].object, arguments[1].object);
    check_side(arguments[2].object, arguments[3].object);
    insist(arguments[6].object->number == 0, "there is only procedure 0");
    return object_word(
        object_adopt(object_adopt(make(REQUEST), arguments[0].object), arguments[2].object));
}

static struct object *surface_at(const struct object *request, const struct engine_program *program,
                                 const struct engine_port *port)
{
    return child(child(child(request, port->output), request_index(program, port)), 0);
}

static bool surfaces_fit(const struct object *request, const struct engine_program *program)
{
    size_t port_counts[2] = {0};
    for (size_t i = 0; i < program->port_count; i++)
        port_counts[program->ports[i].output] += !program->ports[i].dropped;
    if (port_counts[0] != child(request, 0)->children.count ||
        port_counts[1] != child(request, 1)->children.count)
        return false;
    for (size_t i = 0; i < program->port_count; i++) {
        const struct engine_port *port = &program->ports[i];
        if (port->dropped)
            continue;
        size_t size_bytes = surface_at(request, program, port)->size_bytes;
        size_t first_bytes = child(child(child(request, port->output), 0), 0)->size_bytes;
        if (size_bytes < port->size_bytes ||
            (engine_has_rule(IR_RULE_SURFACE_MINIMUM) && size_bytes < IR_MIN_SURFACE_BYTES) ||
            (engine_has_rule(IR_RULE_SURFACE_SIZE) && size_bytes != first_bytes))
            return false;
    }
    return true;
}

METHOD(evaluate)
{
    const struct engine_program *program = model_program(self);
    const struct object *request = arguments[2].object;
    insist(program, "a model is evaluated that is not loaded");
    if (call_fails("evaluateWithQoS:options:request:error:") || !surfaces_fit(request, program) ||
        !engine_will_run(program))
        return fail_with(arguments[3].objects, INFERENCE_ERROR);
    struct rt_buffer *memory = allocate(program->port_count * sizeof *memory);
    for (size_t i = 0; i < program->port_count; i++) {
        if (!program->ports[i].dropped)
            memory[i] = surface_lend(surface_at(request, program, &program->ports[i]));
    }
    engine_run(program, memory);
    for (size_t i = 0; i < program->port_count; i++) {
        if (!program->ports[i].dropped)
            surface_take_back(surface_at(request, program, &program->ports[i]));
    }
    free(memory);
    return number_word(true);
}

/* clang-format off */
const struct method request_methods[] = {
    {'+', SURFACE_OBJECT, "objectWithIOSurface:", wrap_surface, {SURFACE}, false},
    {'+', REQUEST, "requestWithInputs:inputIndices:outputs:outputIndices:weightsBuffer:perfStats:procedureIndex:",
     new_request, {ARRAY, ARRAY, ARRAY, ARRAY, NIL, NIL, NUMBER}, false},
    {'-', MODEL, "evaluateWithQoS:options:request:error:", evaluate, {QOS, DICTIONARY, REQUEST, ERROR_SLOT}, false},
    {0},
};
/* clang-format on */
