/* The manifest that MIL from elsewhere lacks. */
#ifndef RUNTIME_LOAD_DEFAULT_MANIFEST_H
#define RUNTIME_LOAD_DEFAULT_MANIFEST_H

#include "runtime/load/artifact.h"

/* Gives an artifact that has only its MIL a manifest and a store, for one function, which it
 * changes to suit. The blob files lie beside the file `blob_owner`; with NULL there are none. */
bool rt_default_manifest(struct rt_artifact *artifact, struct mil_function *function,
                         const char *blob_owner, const struct rt_reading *reading,
                         struct ir_error *err);

#endif
