#include "ir/support/spool.h"

#include "ir/support/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { DIRECT_BYTES = 1 << 20, BUFFER_BYTES = 256 << 10, BUFFER_COUNT = 4 };
enum { STACK_BYTES = 256 << 10 };

/* A ring of buffers, which the producer fills and the thread empties. */
struct ir_spool_queue {
    struct ir_writer *writer;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t filled, emptied; /* Counts of buffers. These and the flags are under the lock. */
    bool closed, failed;
    struct ir_error err;
    size_t length; /* Of the buffer that is being filled. */
    char buffers[BUFFER_COUNT][BUFFER_BYTES];
};

static void *empty_buffers(void *user)
{
    struct ir_spool_queue *q = user;
    pthread_mutex_lock(&q->lock);
    while (!q->failed && (q->emptied < q->filled || !q->closed)) {
        if (q->emptied == q->filled) {
            pthread_cond_wait(&q->changed, &q->lock);
            continue;
        }
        const char *buffer = q->buffers[q->emptied % BUFFER_COUNT];
        pthread_mutex_unlock(&q->lock);
        bool ok = ir_writer_write(q->writer, buffer, BUFFER_BYTES, &q->err);
        pthread_mutex_lock(&q->lock);
        q->failed = !ok;
        q->emptied++;
        pthread_cond_signal(&q->changed);
    }
    pthread_mutex_unlock(&q->lock);
    return NULL;
}

/* NULL where there is no core, memory or thread to spare. */
static struct ir_spool_queue *start_queue(struct ir_writer *writer)
{
    struct ir_spool_queue *q = ir_core_count() > 1 ? calloc(1, sizeof *q) : NULL;
    pthread_attr_t attributes;
    if (!q || pthread_attr_init(&attributes) != 0) {
        free(q);
        return NULL;
    }
    q->writer = writer;
    q->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    q->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&q->thread, &attributes, empty_buffers, q) != 0) {
        free(q);
        q = NULL;
    }
    pthread_attr_destroy(&attributes);
    return q;
}

/* Passes a full buffer to the thread, and waits for room. False if a write has failed. */
static bool hand_over(struct ir_spool_queue *q)
{
    q->length = 0;
    pthread_mutex_lock(&q->lock);
    q->filled++;
    pthread_cond_signal(&q->changed);
    while (!q->failed && q->filled - q->emptied == BUFFER_COUNT)
        pthread_cond_wait(&q->changed, &q->lock);
    bool ok = !q->failed;
    pthread_mutex_unlock(&q->lock);
    return ok;
}

bool ir_spool_write(struct ir_spool *spool, const void *bytes, size_t size_bytes,
                    struct ir_error *err)
{
    if (spool->taken_bytes < DIRECT_BYTES && spool->taken_bytes + size_bytes >= DIRECT_BYTES)
        spool->queue = start_queue(spool->writer);
    spool->taken_bytes += size_bytes;
    struct ir_spool_queue *q = spool->queue;
    if (!q)
        return ir_writer_write(spool->writer, bytes, size_bytes, err);
    for (size_t done = 0, step; done < size_bytes; done += step) {
        step = BUFFER_BYTES - q->length;
        step = size_bytes - done < step ? size_bytes - done : step;
        memcpy(q->buffers[q->filled % BUFFER_COUNT] + q->length, (const char *)bytes + done, step);
        q->length += step;
        if (q->length == BUFFER_BYTES && !hand_over(q))
            return ir_spool_flush(spool, err);
    }
    return true;
}

bool ir_spool_flush(struct ir_spool *spool, struct ir_error *err)
{
    struct ir_spool_queue *q = spool->queue;
    *spool = (struct ir_spool){.writer = spool->writer};
    if (!q)
        return true;
    pthread_mutex_lock(&q->lock);
    q->closed = true;
    pthread_cond_signal(&q->changed);
    pthread_mutex_unlock(&q->lock);
    pthread_join(q->thread, NULL);

    bool ok = !q->failed &&
              ir_writer_write(q->writer, q->buffers[q->filled % BUFFER_COUNT], q->length, &q->err);
    if (!ok && err)
        *err = q->err;
    pthread_cond_destroy(&q->changed);
    pthread_mutex_destroy(&q->lock);
    free(q);
    return ok;
}
