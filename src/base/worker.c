#include "cachetail/base/worker.h"

#include "cachetail/base/clock.h"

#include <stdatomic.h>

struct Worker {
    char *name;
    GThread *thread;
    Waker *waker;
    bool owns_waker;
    void (*run)(Worker *, void *);
    void *data;
    atomic_bool stopping;
    /* The loop raises a flag and the watchdog reads the clock, which keeps hot loops cheap. */
    atomic_bool alive;
    atomic_bool asleep;
    atomic_bool unwatched;
    int64_t seen_alive_at;
};

static GMutex lock;
static GSList *workers;
static _Thread_local Worker *current;

static void *thread_main(void *data)
{
    Worker *worker = current = data;
    worker->run(worker, worker->data);
    worker->asleep = true;
    return NULL;
}

Worker *worker_start(const char *name, void (*run)(Worker *, void *), void *data)
{
    return worker_start_on(name, NULL, run, data);
}

Worker *worker_start_on(const char *name, Waker *waker, void (*run)(Worker *, void *), void *data)
{
    Worker *worker = g_new(Worker, 1);
    *worker = (Worker){.name = g_strdup(name),
                       .waker = waker != NULL ? waker : waker_new(),
                       .owns_waker = waker == NULL,
                       .run = run,
                       .data = data,
                       .seen_alive_at = clock_now()};
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    workers = g_slist_prepend(workers, worker);
    worker->thread = g_thread_new(name, thread_main, worker);
    return worker;
}

void worker_stop(Worker *worker)
{
    worker->stopping = true;
    waker_wake(worker->waker);
}

void worker_join(Worker *worker)
{
    if (worker == NULL)
        return;
    worker_stop(worker);
    g_thread_join(worker->thread);
    g_mutex_lock(&lock);
    workers = g_slist_remove(workers, worker);
    g_mutex_unlock(&lock);
    if (worker->owns_waker)
        waker_free(worker->waker);
    g_free(worker->name);
    g_free(worker);
}

bool worker_stopping(Worker *worker)
{
    atomic_store_explicit(&worker->alive, true, memory_order_relaxed);
    return worker->stopping;
}

Waker *worker_waker(Worker *worker)
{
    return worker->waker;
}

void worker_unwatch(Worker *worker)
{
    worker->unwatched = true;
}

void worker_assert_current(const Worker *worker)
{
    g_assert(worker == current);
}

static bool sleep_until(Worker *worker, int64_t deadline)
{
    worker_assert_current(worker);
    worker->asleep = true;
    bool was_woken = waker_wait(worker->waker, deadline);
    worker->asleep = false;
    return was_woken;
}

bool worker_wait(Worker *worker, int64_t deadline)
{
    if (worker_stopping(worker))
        return false;
    sleep_until(worker, deadline);
    return !worker_stopping(worker);
}

bool worker_sleep(Worker *worker, int64_t duration)
{
    int64_t deadline = clock_now() + duration;
    bool was_woken = false;
    while (!worker_stopping(worker) && clock_now() < deadline)
        was_woken |= sleep_until(worker, deadline);
    if (was_woken)
        waker_wake(worker->waker);
    return !worker_stopping(worker);
}

char *worker_find_stuck(int64_t limit)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    int64_t now = clock_now();
    for (GSList *link = workers; link != NULL; link = link->next) {
        Worker *worker = link->data;
        if (atomic_exchange(&worker->alive, false) || worker->asleep || worker->unwatched)
            worker->seen_alive_at = now;
        else if (now - worker->seen_alive_at > limit)
            return g_strdup(worker->name);
    }
    return NULL;
}
