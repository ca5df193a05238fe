/* What model.c and request.c know of each other. */
#ifndef TESTSUITE_STANDIN_APPLE_MODEL_H
#define TESTSUITE_STANDIN_APPLE_MODEL_H

#include "testsuite/standin/apple/engine.h"
#include "testsuite/standin/apple/objc.h"

/* NULL unless the model is loaded. */
const struct engine_program *model_program(const struct object *model);

/* The place in a request of a port that is not dropped. */
size_t request_index(const struct engine_program *program, const struct engine_port *port);

/* A surface's memory is out of bounds unless it is locked, or lent to the engine. */
struct rt_buffer surface_lend(struct object *object);
void surface_take_back(struct object *object);

#endif
