/* From prepared graphs to MIL text, manifests and blob files. Models that are written together lie
 * in one folder and share their blob files, which are named after the first. */
#ifndef COMPILER_OUTPUT_ARTIFACT_ARTIFACT_H
#define COMPILER_OUTPUT_ARTIFACT_ARTIFACT_H

#include "compiler/output/form.h"

/* As output_artifact.write, for the sizes of one model and with nothing written. Appends, to those
 * of the two that are not NULL, the text of model.mil, and that of model.json with the first graph
 * as one more member, "ir". With both NULL it only checks, and reads no weight. */
bool artifact_print(const struct output_model *sizes, size_t count,
                    const struct output_options *options, struct ir_text *mil,
                    struct ir_text *manifest);

#endif
