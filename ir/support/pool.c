#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT: for sched_getaffinity. */
#endif
#include "ir/support/pool.h"

#include "ir/support/integers.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A waiting thread spins for some microseconds, which covers the gap between two steps of a
 * program; then offers its core to others for a few hundred more; then sleeps. */
enum { SPINS = 1000, YIELDS = 500 };

/* Fetching ahead goes by chunks, between which the thread looks for work. */
enum { LINE_BYTES = 64, CHUNK_BYTES = 2048, MOST_CHUNKS = 256 };

enum { APART_BYTES = 2 * LINE_BYTES, JOB_BYTES = 1024 };

struct waiters {
    pthread_cond_t woken;
    atomic_int count;
};

struct worker {
    struct ir_pool *pool;
    pthread_t id;
    int thread;
};

/* How far one thread has fetched ahead. */
struct progress {
    int thread;
    const char *bytes;
    size_t chunks;
};

/* What threads write at different times lies in different cache lines, since passing one from core
 * to core takes a tenth of a microsecond or more. */
struct ir_pool {
    /* The job. A worker uses it only while it holds a task, when the job cannot end. */
    ir_task *task;
    const void *_Atomic job;
    int64_t count;
    _Atomic int64_t unclaimed;
    atomic_bool closing;

    _Alignas(APART_BYTES) _Atomic int64_t unfinished;

    /* Read without a lock, since a mixture of two hints only wastes a fetch. */
    _Alignas(APART_BYTES) const char *_Atomic upcoming;
    _Atomic size_t upcoming_bytes;

    _Alignas(APART_BYTES) struct progress callers_progress;

    _Alignas(APART_BYTES) pthread_mutex_t lock;
    struct waiters for_work, for_end;
    int thread_count, worker_count;
    struct worker workers[];
};

#ifdef __linux__
/* A container may see every core of its host, but get the time of only a few. The file holds
 * "QUOTA PERIOD", or "max PERIOD" where there is no limit. */
static int within_quota(int cores)
{
    char text[64] = "";
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (file) {
        (void)!fgets(text, sizeof text, file);
        (void)fclose(file);
    }
    char *rest;
    long quota = strtol(text, &rest, 10), period = strtol(rest, NULL, 10);
    long share = quota > 0 && period > 0 ? (quota - 1) / period + 1 : cores;
    return share < cores ? (int)share : cores;
}
#endif

int ir_core_count(void)
{
#ifdef __linux__
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        return within_quota(CPU_COUNT(&cores));
#endif
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (int)online : 1;
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

void ir_pool_prefetch(struct ir_pool *pool, const void *bytes, size_t size_bytes)
{
    if (pool->upcoming == bytes)
        return;
    atomic_store_explicit(&pool->upcoming_bytes, size_bytes, memory_order_relaxed);
    atomic_store_explicit(&pool->upcoming, bytes, memory_order_relaxed);
}

/* False once there is no more to fetch. */
static bool fetch_ahead(struct ir_pool *pool, struct progress *progress)
{
    const char *bytes = pool->upcoming;
    size_t part_bytes = pool->upcoming_bytes / (size_t)pool->thread_count;
    if (progress->bytes != bytes)
        *progress = (struct progress){progress->thread, bytes, 0};
    if (progress->chunks >= MOST_CHUNKS || progress->chunks >= part_bytes / CHUNK_BYTES)
        return false;
    bytes += (size_t)progress->thread * part_bytes + progress->chunks++ * CHUNK_BYTES;
    for (size_t at = 0; at < CHUNK_BYTES; at += LINE_BYTES)
        __builtin_prefetch(bytes + at, 0, 2);
    return true;
}

static void wait_until(struct ir_pool *pool, struct progress *progress, struct waiters *waiters,
                       bool (*ready)(struct ir_pool *pool))
{
    for (int attempt = 0; attempt < SPINS + YIELDS; attempt++) {
        if (ready(pool))
            return;
        if (fetch_ahead(pool, progress))
            continue;
        if (attempt < SPINS)
            relax();
        else
            sched_yield();
    }
    pthread_mutex_lock(&pool->lock);
    waiters->count++;
    if (!ready(pool))
        pthread_cond_wait(&waiters->woken, &pool->lock);
    waiters->count--;
    pthread_mutex_unlock(&pool->lock);
}

/* The atomics are sequentially consistent, so either this sees a waiter, or the waiter sees the
 * change that came before this. */
static void wake(struct ir_pool *pool, struct waiters *waiters)
{
    if (waiters->count == 0)
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&waiters->woken);
    pthread_mutex_unlock(&pool->lock);
}

static bool has_work(struct ir_pool *pool)
{
    return pool->unclaimed > 0 || pool->closing;
}

static bool has_ended(struct ir_pool *pool)
{
    return pool->unfinished == 0;
}

/* Besides the `done` tasks that the thread has run already. */
static void run_tasks(struct ir_pool *pool, int thread, int64_t done)
{
    int64_t left = pool->unclaimed;
    while (left > 0) {
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1))
            continue;
        pool->task(pool->job, pool->count - left, thread);
        done++;
        left = pool->unclaimed;
    }
    if (done && atomic_fetch_sub(&pool->unfinished, done) == done)
        wake(pool, &pool->for_end);
}

/* A job is mostly a chain of structs in the caller's frames, which lie one above another. Asking
 * for them at once costs one wait, not one each. */
static inline __attribute__((always_inline)) void prefetch_job(struct ir_pool *pool)
{
    uintptr_t job = (uintptr_t)pool->job;
    for (size_t at = 0; at < JOB_BYTES; at += LINE_BYTES)
        __builtin_prefetch((const void *)(job + at)); /* NOLINT(performance-no-int-to-ptr) */
}

static void *work(void *argument)
{
    const struct worker *worker = argument;
    struct ir_pool *pool = worker->pool;
    struct progress progress = {.thread = worker->thread};
    while (!pool->closing) {
        prefetch_job(pool);
        run_tasks(pool, worker->thread, 0);
        wait_until(pool, &progress, &pool->for_work, has_work);
    }
    return NULL;
}

struct ir_pool *ir_pool_create(int thread_count, struct ir_error *err)
{
    size_t size_bytes = sizeof(struct ir_pool) + (size_t)thread_count * sizeof(struct worker);
    size_bytes = (size_t)ir_round_up((int64_t)size_bytes, APART_BYTES);
    struct ir_pool *pool = aligned_alloc(APART_BYTES, size_bytes);
    if (!pool) {
        (void)ir_fail_memory(err);
        return NULL;
    }
    memset(pool, 0, size_bytes);
    pool->thread_count = thread_count;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->for_work.woken, NULL);
    pthread_cond_init(&pool->for_end.woken, NULL);
    for (int thread = 1; thread < thread_count; thread++) {
        struct worker *worker = &pool->workers[pool->worker_count];
        *worker = (struct worker){.pool = pool, .thread = thread};
        int code = pthread_create(&worker->id, NULL, work, worker);
        if (code != 0) {
            ir_error_set(err, "cannot start %d threads: %s", thread_count, strerror(code));
            ir_pool_destroy(pool);
            return NULL;
        }
        pool->worker_count++;
    }
    return pool;
}

void ir_pool_destroy(struct ir_pool *pool)
{
    if (!pool)
        return;
    pool->closing = true;
    wake(pool, &pool->for_work);
    for (int i = 0; i < pool->worker_count; i++)
        pthread_join(pool->workers[i].id, NULL);
    pthread_cond_destroy(&pool->for_work.woken);
    pthread_cond_destroy(&pool->for_end.woken);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void ir_pool_run(struct ir_pool *pool, ir_task *task, const void *job, int64_t count)
{
    if (count <= 1 || pool->worker_count == 0) {
        for (int64_t index = 0; index < count; index++)
            task(job, index, 0);
        return;
    }
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    pool->task = task;
    atomic_store_explicit(&pool->job, job, memory_order_relaxed);
    pool->count = count;
    pool->unclaimed = count - 1;
    wake(pool, &pool->for_work);
    task(job, 0, 0);
    run_tasks(pool, 0, 1);
    while (!has_ended(pool))
        wait_until(pool, &pool->callers_progress, &pool->for_end, has_ended);
}
