#include "tools/anelm/serve/queue.h"

#include <time.h>

/* How soon a waiting thread notices that its client has left, or that a signal has come. */
#define MOMENT_NANOSECONDS 20000000

static void wait_a_moment(struct queue *queue)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += MOMENT_NANOSECONDS;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    pthread_cond_timedwait(&queue->changed, &queue->lock, &until);
}

static void announce_and_unlock(struct queue *queue)
{
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

static bool refuse_as_closed(struct refusal *refusal)
{
    return refuse(refusal, 503, NULL, "the server is shutting down");
}

bool queue_add(struct queue *queue, struct job *job, struct refusal *refusal)
{
    pthread_mutex_lock(&queue->lock);
    struct job **end = &queue->first;
    size_t count = 0;
    for (; *end; count++)
        end = &(*end)->next;
    bool ok = (!queue->closed || refuse_as_closed(refusal)) &&
              (count < queue->capacity ||
               refuse(refusal, 429, "queue_full",
                      "the queue is full, with %zu waiting; try again later", count));
    if (ok) {
        *end = job;
        job->state = JOB_WAITING;
    }
    announce_and_unlock(queue);
    return ok;
}

static bool has_news(const struct job *job)
{
    return job->state == JOB_DONE || job->read_bytes < job->output.length;
}

bool queue_poll(struct queue *queue, struct job *job)
{
    pthread_mutex_lock(&queue->lock);
    if (!has_news(job))
        wait_a_moment(queue);
    bool news = has_news(job);
    pthread_mutex_unlock(&queue->lock);
    return news;
}

size_t queue_read(struct queue *queue, struct job *job, char *buffer, size_t room_bytes)
{
    pthread_mutex_lock(&queue->lock);
    size_t unread = job->output.length - job->read_bytes;
    size_t count = unread < room_bytes ? unread : room_bytes;
    memcpy(buffer, ir_text_string(&job->output) + job->read_bytes, count);
    job->read_bytes += count;
    if (count == unread)
        job->output.length = job->read_bytes = 0;
    pthread_mutex_unlock(&queue->lock);
    return count;
}

void queue_withdraw(struct queue *queue, struct job *job)
{
    pthread_mutex_lock(&queue->lock);
    job->abandoned = true;
    for (struct job **link = &queue->first; *link; link = &(*link)->next) {
        if (*link == job) {
            *link = job->next;
            break;
        }
    }
    while (job->state == JOB_RUNNING)
        pthread_cond_wait(&queue->changed, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
}

struct job *queue_take(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    if (!queue->first)
        wait_a_moment(queue);
    struct job *job = queue->first;
    if (job) {
        queue->first = job->next;
        job->state = JOB_RUNNING;
    }
    pthread_mutex_unlock(&queue->lock);
    return job;
}

bool queue_write(struct queue *queue, struct job *job, const char *text, size_t length)
{
    pthread_mutex_lock(&queue->lock);
    ir_text_append(&job->output, text, length);
    bool goes_on = !job->abandoned && !job->output.failed;
    if (length > 0)
        pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    return goes_on;
}

void queue_finish(struct queue *queue, struct job *job, const struct refusal *refusal)
{
    pthread_mutex_lock(&queue->lock);
    if (refusal)
        job->refusal = *refusal;
    job->state = JOB_DONE;
    announce_and_unlock(queue);
}

void queue_close(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    for (; queue->first; queue->first = queue->first->next) {
        refuse_as_closed(&queue->first->refusal);
        queue->first->state = JOB_DONE;
    }
    announce_and_unlock(queue);
}
