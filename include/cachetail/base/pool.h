/* A bounded set of threads for work that waits: a query, a poll, a write to the journal. A task
 * moves to a thread, runs once, and comes back through a mailbox. Tasks begin in the order in which
 * they came, so a pool of one thread runs them in order. Threads start when they are first needed.
 */
#pragma once

#include "cachetail/base/mailbox.h"
#include "cachetail/base/worker.h"

typedef struct Pool Pool;
typedef struct Task Task;

/* The first member of a structure of the caller's, who leaves it alone until it comes back. */
struct Task {
    /* `context` is the thread's own. It must return soon after worker_stopping(). */
    void (*run)(Task *task, Worker *worker, void *context);
    /* With none, the task never comes back, and `run` may free it. Only for a pool that is never
     * freed. */
    Mailbox *reply;
    bool has_run; /* false if it comes back because the pool was freed first */
};

typedef struct {
    const char *name; /* of its threads; static */
    unsigned most_threads;
    /* What each thread keeps from task to task, such as connections. `open` must not wait. Without
     * it, the context is `data`. `interrupt` is called from another thread, to end a wait. */
    void *(*open)(void *data);
    void (*interrupt)(void *context);
    void (*close)(void *context);
    void *data;
} PoolSetup;

Pool *pool_new(const PoolSetup *setup);

/* Stops the threads and waits for them. Every task is then in its mailbox. Accepts NULL. */
void pool_free(Pool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pool, pool_free)

/* From any thread. Never waits. */
void pool_submit(Pool *pool, Task *task);
