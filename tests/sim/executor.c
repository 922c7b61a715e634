#include "executor.h"

#include "agenda.h"

void *executor_new(size_t size, ExecutorOwner owner, ExecutorStep first_step)
{
    SimExecutor *executor = agenda_keep(size);
    *executor = (SimExecutor){.owner = owner, .first_step = first_step};
    return executor;
}

void job_set_error(Job *job, const char *error)
{
    if (job->error == NULL)
        job->error = g_strdup(error);
}

static bool is_for_node(const Job *job)
{
    return job->kind < JOB_REFRESH;
}

/* A node's jobs may overtake each other. Those of the journal keep their order. */
static void start_next(SimExecutor *executor)
{
    const Job *first = g_queue_peek_head(&executor->waiting);
    if (first == NULL || executor->is_closed)
        return;
    bool overtakes = is_for_node(first) && dice_percent(30);
    executor->job =
        g_queue_pop_nth(&executor->waiting, overtakes ? dice_below(executor->waiting.length) : 0);
    executor->first_step(executor);
}

void executor_submit(SimExecutor *executor, Job *job)
{
    g_assert(!executor->is_closed);
    g_queue_push_tail(&executor->waiting, job);
    if (executor->job == NULL)
        start_next(executor);
}

static void take_step(void *data)
{
    SimExecutor *executor = data;
    if (!executor->is_closed)
        executor->next_step(executor);
}

void executor_then(SimExecutor *executor, int64_t delay, ExecutorStep step)
{
    executor->next_step = step;
    agenda_after(delay, take_step, executor);
}

void executor_finish(SimExecutor *executor)
{
    executor->owner.take_job(executor->owner.process, g_steal_pointer(&executor->job));
    start_next(executor);
}

static void fail_job(const SimExecutor *executor, Job *job, const char *error)
{
    job_set_error(job, error);
    job->disconnected = is_for_node(job);
    executor->owner.take_job(executor->owner.process, job);
}

void executor_break(SimExecutor *executor, const char *error)
{
    if (executor->job != NULL)
        fail_job(executor, g_steal_pointer(&executor->job), error);
    while (executor->waiting.length > 0)
        fail_job(executor, g_queue_pop_head(&executor->waiting), error);
}

void executor_close(SimExecutor *executor)
{
    if (executor->is_closed)
        return;
    executor->is_closed = true;
    if (executor->job != NULL && dice_percent(50))
        executor->next_step(executor);
    if (executor->job != NULL && executor->next_step == executor_finish)
        executor_finish(executor);
    executor_break(executor, "it is no longer in use");
}
