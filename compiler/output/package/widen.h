#ifndef COMPILER_OUTPUT_PACKAGE_WIDEN_H
#define COMPILER_OUTPUT_PACKAGE_WIDEN_H

#include "passes/common/options.h"

extern const struct pass package_widen_host;

#endif
