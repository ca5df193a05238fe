/* The output form for Core ML: an .mlpackage, with a function for each size of the model. */
#ifndef COMPILER_OUTPUT_PACKAGE_PACKAGE_H
#define COMPILER_OUTPUT_PACKAGE_PACKAGE_H

#include "compiler/output/form.h"

extern const struct output_form output_package;

#endif
