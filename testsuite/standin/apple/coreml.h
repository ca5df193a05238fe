/* What the parts of the stand-in's Core ML know of each other. */
#ifndef TESTSUITE_STANDIN_APPLE_COREML_H
#define TESTSUITE_STANDIN_APPLE_COREML_H

#include "testsuite/standin/apple/engine.h"
#include "testsuite/standin/apple/objc.h"

#define CORE_ML_ERROR "Error Domain=com.apple.CoreML Code=0 "

/* Reads a compiled model. False unless it is whole. */
bool coreml_read_compiled(struct engine_files *out, const char *folder);

/* Whether this machine and an MLModelConfiguration allow the engine. */
bool coreml_may_use_engine(const struct object *configuration);

/* Of an MLModel. */
const struct engine_program *coreml_program(const struct object *model);

#endif
