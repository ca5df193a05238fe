/* The part of Jinja that chat templates use, set up as transformers sets it up: trim_blocks,
 * lstrip_blocks, loop controls, generation blocks, and data that cannot be changed.
 *
 * A template may come from anyone. It reaches no file, and stops at the limits below. What Jinja or
 * Python has and this lacks is an error. Errors read "NAME:LINE: cause". */
#ifndef TOOLS_LM_JINJA_JINJA_H
#define TOOLS_LM_JINJA_JINJA_H

#include "ir/support/error.h"

#include <jansson.h>
#include <stdint.h>

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define JINJA_LIMIT(usual) ((usual) / 1000)
#else
#define JINJA_LIMIT(usual) (usual)
#endif

#define JINJA_MAX_SOURCE_BYTES (1 << 20)
#define JINJA_MAX_DEPTH 400 /* Of expressions, statements, calls and values together. */
#define JINJA_MAX_STEPS JINJA_LIMIT(50000000)
#define JINJA_MAX_TEXT_BYTES JINJA_LIMIT(16 << 20) /* Of the output, and of any other string. */
#define JINJA_MAX_MEMORY_BYTES JINJA_LIMIT(256 << 20)

struct jinja_template;

/* Copies what it keeps. `name` is for errors. NULL on failure. */
struct jinja_template *jinja_parse(const char *name, const char *source, size_t size_bytes,
                                   struct ir_error *err);
void jinja_destroy(struct jinja_template *parsed); /* Takes NULL. */

bool jinja_has_generation_block(const struct jinja_template *parsed);

/* Each byte of the output says where it came from, through whatever the template did to it. */
enum jinja_mark {
    JINJA_FROM_DATA = 1 << 0,     /* A string in `data`. */
    JINJA_IN_GENERATION = 1 << 1, /* A {% generation %} block. */
};

struct jinja_input {
    /* Objects, or NULL, whose members are the template's variables. Those of `data` win. */
    const json_t *variables, *data;
    /* Strings that get no mark even in `data`, where they are the value of this key. */
    const char *trusted_key;
    const char *const *trusted_values; /* Ends with NULL. */
};

struct jinja_output {
    const char *text; /* UTF-8, with a terminator. */
    const uint8_t *marks;
    size_t length;
    struct ir_arena arena;
};

/* Any number of threads may render one template. Finalize `out` whatever the result. */
bool jinja_render(const struct jinja_template *parsed, const struct jinja_input *input,
                  struct jinja_output *out, struct ir_error *err);
void jinja_output_fini(struct jinja_output *output);

#endif
