/* Writes a large file behind its producer. The system takes about as long to store bytes as a
 * compile takes to make them, so past the first megabyte a second thread does that. */
#ifndef IR_SUPPORT_SPOOL_H
#define IR_SUPPORT_SPOOL_H

#include "ir/support/file.h"

/* Set `writer` and zero the rest. Nothing else may use the writer until the spool is flushed. */
struct ir_spool {
    struct ir_writer *writer;
    struct ir_spool_queue *queue;
    uint64_t taken_bytes;
};

/* A failure may be that of an earlier write. */
bool ir_spool_write(struct ir_spool *spool, const void *bytes, size_t size_bytes,
                    struct ir_error *err);

/* Waits until all is written, and frees the thread and the buffers. The spool can be used again.
 * `err` may be NULL, where the file is to be discarded anyway. */
bool ir_spool_flush(struct ir_spool *spool, struct ir_error *err);

#endif
