/* The compiler service and the engine that all routes lead to, played by `sim`. */
#ifndef TESTSUITE_STANDIN_APPLE_ENGINE_H
#define TESTSUITE_STANDIN_APPLE_ENGINE_H

#include "ir/support/file.h"
#include "ir/target/target.h"
#include "runtime/backend.h"
#include "testsuite/standin/apple/world.h"

#define BLOB_PATH "@model_path/weights/weight.bin"

/* A program's files, as they were when read. */
struct engine_files {
    struct ir_file text, blob;
    bool from_core_ml; /* Which has dense ports, no budget, and the CPU to fall back on. */
};

/* False if there is no text. The blob may be missing, and is then empty. */
bool engine_read_files(struct engine_files *out, const char *folder);
void engine_close_files(struct engine_files *files);

struct engine_port {
    const char *name;
    struct ir_type type;
    bool output, dropped;
    int64_t batches, channels, height, width;
    size_t row_stride, plane_stride, batch_stride, size_bytes;
};

struct engine_program {
    struct ir_arena arena;
    const char *route;
    struct mil_program *mil;
    struct rt_device *sim;
    struct rt_program *loaded;
    struct engine_port *ports; /* As declared: inputs, then outputs. */
    size_t input_count, port_count;
};

/* Counts a compile, and insists on the pause after one that failed. `call` may be made to fail. */
bool engine_compile(const struct engine_files *files, const char *call, struct ir_error *err);

/* For files that have compiled. Rows are padded to `align_bytes`. NULL when the engine is full. */
struct engine_program *engine_load(const struct engine_files *files, const char *route,
                                   size_t align_bytes);
void engine_unload(struct engine_program *program);

bool engine_will_run(const struct engine_program *program);

/* One for each port that is not dropped. All of an output that is not data becomes NaN. */
void engine_run(const struct engine_program *program, const struct rt_buffer *memory);

bool engine_has_rule(enum ir_rule rule);

#endif
