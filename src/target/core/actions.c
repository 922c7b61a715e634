#include "actions.h"

#include "cachetail/base/backoff.h"

typedef struct TargetActions {
    GArray *list;
    unsigned taken;
    GStringChunk *texts;
    size_t jobs_out;
    Backoff journal_backoff;
} TargetActions;

void actions_start(Target *target)
{
    target->actions = g_new(TargetActions, 1);
    *target->actions = (TargetActions){.list = g_array_new(false, false, sizeof(TargetAction)),
                                       .texts = g_string_chunk_new(1024)};
}

void actions_free(Target *target)
{
    g_array_unref(target->actions->list);
    g_string_chunk_free(target->actions->texts);
    g_free(target->actions);
}

static const char *keep_text(TargetActions *actions, const char *text)
{
    return text != NULL ? g_string_chunk_insert(actions->texts, text) : NULL;
}

void actions_add(Target *target, TargetAction action)
{
    TargetActions *actions = target->actions;
    action.text = keep_text(actions, action.text);
    action.topic = keep_text(actions, action.topic);
    actions->jobs_out += action.kind == TARGET_RUN_JOB;
    g_array_append_val(actions->list, action);
}

const TargetAction *target_next_action(Target *target)
{
    TargetActions *actions = target->actions;
    if (actions->taken < actions->list->len)
        return &g_array_index(actions->list, TargetAction, actions->taken++);
    g_array_set_size(actions->list, 0);
    g_string_chunk_clear(actions->texts);
    actions->taken = 0;
    return NULL;
}

void actions_log(Target *target, LogLevel level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    actions_add(target, (TargetAction){.kind = TARGET_LOG, .level = level, .text = text});
}

void actions_count(Target *target, Metric metric, const char *mapping, size_t amount)
{
    if (amount > 0)
        actions_add(target, (TargetAction){TARGET_COUNT, .metric = metric, .text = mapping,
                                           .amount = (int64_t)amount});
}

void *job_new(size_t size, JobKind kind, void (*finish)(Target *, Job *), void *owner)
{
    Job *job = g_malloc0(size);
    *job = (Job){.kind = kind, .finish = finish, .owner = owner};
    return job;
}

void actions_run(Target *target, Job *job)
{
    actions_add(target, (TargetAction){.kind = TARGET_RUN_JOB, .job = job});
}

void actions_read_state(Target *target, const char *prefix, void (*finish)(Target *, Job *),
                        void *owner)
{
    ReadStateJob *job = job_new(sizeof *job, JOB_READ_STATE, finish, owner);
    job->prefix = prefix;
    actions_run(target, &job->job);
}

void actions_finish_job(Target *target, Job *job)
{
    g_assert(target->actions->jobs_out > 0);
    g_assert(job->error != NULL || !job->disconnected);
    target->actions->jobs_out--;
    if (job_is_for_journal(job) && job->error == NULL)
        target->actions->journal_backoff = (Backoff){0};
    if (job->finish != NULL)
        job->finish(target, job);
    g_free(job->error);
    g_free(job->identity);
    g_free(job);
}

bool actions_await_jobs(const Target *target)
{
    return target->actions->jobs_out > 0;
}

int64_t actions_journal_failed(Target *target, const Job *job)
{
    if (!target->is_stopping)
        actions_log(target, LOG_LEVEL_WARNING, "apply is waiting for the journal: %s", job->error);
    return target->time.now + backoff_draw(&target->actions->journal_backoff, target->random);
}
