/* A thread that runs the target's jobs one after another, as a chain of steps on the agenda. */
#pragma once

#include "cachetail/target/jobs.h"
#include "model_redis.h"

typedef struct SimExecutor SimExecutor;
typedef void (*ExecutorStep)(SimExecutor *executor);

typedef struct {
    void (*take_job)(void *process, Job *job);
    void *process;
    const char *name;
    const bool *holds; /* which partitions the process takes for its own */
} ExecutorOwner;

struct SimExecutor {
    ExecutorOwner owner;
    ExecutorStep first_step;
    GQueue waiting;
    Job *job; /* that it is running, or NULL */
    ExecutorStep next_step;
    bool is_closed;
};

/* `size` is that of a structure which starts with a SimExecutor. It lasts as long as the history.
 */
void *executor_new(size_t size, ExecutorOwner owner, ExecutorStep first_step);

void executor_submit(SimExecutor *executor, Job *job);

/* Hands back every job. The one that is running may take its next step first. */
void executor_close(SimExecutor *executor);

/* Each step ends with one of these two. */
void executor_then(SimExecutor *executor, int64_t delay, ExecutorStep step);
void executor_finish(SimExecutor *executor);

/* The connection has broken: the running job fails, and those that wait fail with it. */
void executor_break(SimExecutor *executor, const char *error);

/* Unless it has an error already. */
void job_set_error(Job *job, const char *error);

SimExecutor *node_executor_new(ExecutorOwner owner, const Endpoint *endpoint);
SimExecutor *refresh_executor_new(ExecutorOwner owner);
SimExecutor *journal_executor_new(ExecutorOwner owner);
