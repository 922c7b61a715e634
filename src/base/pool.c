#include "cachetail/base/pool.h"

#include "cachetail/base/clock.h"

typedef struct {
    Pool *pool;
    Worker *worker;
    void *context;
} PoolThread;

struct Pool {
    PoolSetup setup;
    GMutex lock;
    GQueue tasks;
    GPtrArray *threads;
    GQueue idle; /* of PoolThread; the last to finish is the first to be used again */
};

Pool *pool_new(const PoolSetup *setup)
{
    g_assert(setup->most_threads > 0);
    Pool *pool = g_new(Pool, 1);
    *pool = (Pool){.setup = *setup, .threads = g_ptr_array_new_with_free_func(g_free)};
    g_mutex_init(&pool->lock);
    return pool;
}

/* With no task to be had, the thread is listed as idle. */
static Task *take_task(PoolThread *thread)
{
    Pool *pool = thread->pool;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pool->lock);
    Task *task = g_queue_pop_head(&pool->tasks);
    g_queue_remove(&pool->idle, thread);
    if (task == NULL)
        g_queue_push_head(&pool->idle, thread);
    return task;
}

static void run_tasks(Worker *worker, void *data)
{
    PoolThread *thread = data;
    for (Task *done = NULL;;) {
        /* Idle before the reply, or the sender's next task would start a needless thread. */
        Task *task = worker_stopping(worker) ? NULL : take_task(thread);
        if (done != NULL)
            mailbox_post(done->reply, done);
        done = task != NULL && task->reply != NULL ? task : NULL;
        if (task != NULL) {
            task->has_run = true;
            task->run(task, worker, thread->context);
        } else if (!worker_wait(worker, NEVER)) {
            return;
        }
    }
}

void pool_submit(Pool *pool, Task *task)
{
    task->has_run = false;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pool->lock);
    g_queue_push_tail(&pool->tasks, task);
    PoolThread *thread = g_queue_pop_head(&pool->idle);
    if (thread != NULL) {
        waker_wake(worker_waker(thread->worker));
    } else if (pool->threads->len < pool->setup.most_threads) {
        const PoolSetup *setup = &pool->setup;
        thread = g_new(PoolThread, 1);
        thread->pool = pool;
        thread->context = setup->open != NULL ? setup->open(setup->data) : setup->data;
        thread->worker = worker_start(setup->name, run_tasks, thread);
        g_ptr_array_add(pool->threads, thread);
    }
}

void pool_free(Pool *pool)
{
    if (pool == NULL)
        return;
    PoolThread **threads = (PoolThread **)pool->threads->pdata;
    for (size_t i = 0; i < pool->threads->len; i++) {
        worker_stop(threads[i]->worker);
        if (pool->setup.interrupt != NULL)
            pool->setup.interrupt(threads[i]->context);
    }
    for (size_t i = 0; i < pool->threads->len; i++) {
        worker_join(threads[i]->worker);
        if (pool->setup.close != NULL)
            pool->setup.close(threads[i]->context);
    }
    for (Task *task; (task = g_queue_pop_head(&pool->tasks)) != NULL;)
        mailbox_post(task->reply, task);
    g_queue_clear(&pool->idle);
    g_ptr_array_unref(pool->threads);
    g_mutex_clear(&pool->lock);
    g_free(pool);
}
