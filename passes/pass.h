/* What the file of a pass includes: its own declaration, and all that it is given. */
#ifndef PASSES_PASS_H
#define PASSES_PASS_H

#include "passes/common/pass.h"
#include "passes/pipeline.h"

#define PASS(id) extern const struct pass pass_##id;
#include "passes/passes.def"
#undef PASS

#endif
