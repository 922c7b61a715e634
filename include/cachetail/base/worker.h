/* A long-lived thread that can be asked to stop, and that the watchdog looks after. */
#pragma once

#include "cachetail/base/waker.h"

typedef struct Worker Worker;

/* Runs `run(worker, data)` on a new thread. It must return soon after worker_stopping(). */
Worker *worker_start(const char *name, void (*run)(Worker *worker, void *data), void *data);

/* The same on a waker of the caller's, for mailboxes that begin before the thread and outlive it.
 */
Worker *worker_start_on(const char *name, Waker *waker, void (*run)(Worker *worker, void *data),
                        void *data);

/* Asks the thread to stop, and wakes it. */
void worker_stop(Worker *worker);

/* Stops the thread, waits for it, and frees the worker. Accepts NULL. */
void worker_join(Worker *worker);

/* Also tells the watchdog that the thread is alive, so every loop calls it. */
bool worker_stopping(Worker *worker);

/* The watchdog leaves this thread alone from now on. For one that may rightly block for long. */
void worker_unwatch(Worker *worker);

/* For the entry points of state that one thread owns. */
void worker_assert_current(const Worker *worker);

/* What worker_wait() sleeps on. It lives until worker_join(). */
Waker *worker_waker(Worker *worker);

/* Sleeps until woken or until `deadline`. False once the thread should stop. */
bool worker_wait(Worker *worker, int64_t deadline);

/* Sleeps for all of `duration`, unless the thread should stop (false). A wake-up that comes
 * meanwhile is kept for the next worker_wait(). */
bool worker_sleep(Worker *worker, int64_t duration);

/* The name of a worker that has neither slept nor called worker_stopping() for `limit`, or NULL.
 * The caller frees it. */
char *worker_find_stuck(int64_t limit);
