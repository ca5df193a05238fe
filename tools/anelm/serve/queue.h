/* Requests wait here for the model, which takes one at a time. Each connection's thread adds its
 * job and reads the answer as it grows; the model's thread takes the jobs in order and writes. The
 * model never waits for a client, however slowly that reads. */
#ifndef TOOLS_ANELM_SERVE_QUEUE_H
#define TOOLS_ANELM_SERVE_QUEUE_H

#include "tools/anelm/serve/request.h"

#include <pthread.h>

/* Zeroed but for its request, it is ready to add. The queue's lock guards all else in it. */
struct job {
    struct completion_request request;
    enum { JOB_NEW, JOB_WAITING, JOB_RUNNING, JOB_DONE } state;
    bool abandoned;
    struct refusal refusal; /* Set only if nothing was written. */
    struct ir_text output;
    size_t read_bytes;
    struct job *next;
};

struct queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job *first;
    size_t capacity; /* Of jobs that wait. */
    bool closed;
};

#define QUEUE_INIT(capacity) \
    ((struct queue){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, capacity, false})

/* For a connection's thread. */

bool queue_add(struct queue *queue, struct job *job, struct refusal *refusal);

/* Waits a moment at most. True if the job has output that is unread, or is done. */
bool queue_poll(struct queue *queue, struct job *job);

/* After that: 0 means that the job is done, and all has been read. */
size_t queue_read(struct queue *queue, struct job *job, char *buffer, size_t room_bytes);

/* Stops the job at whatever stage. The model's thread has let go of it when this returns. */
void queue_withdraw(struct queue *queue, struct job *job);

/* For the model's thread. */

/* Waits a moment at most. NULL if no job has come. */
struct job *queue_take(struct queue *queue);

/* `text` may be empty. False if the job should stop. */
bool queue_write(struct queue *queue, struct job *job, const char *text, size_t length);

/* `refusal` may be NULL. */
void queue_finish(struct queue *queue, struct job *job, const struct refusal *refusal);

/* Refuses the jobs that wait, and all later ones. */
void queue_close(struct queue *queue);

#endif
