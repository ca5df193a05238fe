/* The system's cache of programs that the in-memory route has compiled, by their identifiers. */
#ifndef TESTSUITE_STANDIN_APPLE_CACHE_H
#define TESTSUITE_STANDIN_APPLE_CACHE_H

#include "testsuite/standin/apple/engine.h"

/* Takes the files over. */
void cache_put(const char *identifier, struct engine_files *files);

/* NULL if there is none; otherwise valid until the next call. */
const struct engine_files *cache_get(const char *identifier);

void cache_drop(const char *identifier);

#endif
