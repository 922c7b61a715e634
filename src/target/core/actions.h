/* What the core asks its caller to do. */
#pragma once

#include "state.h"

void actions_start(Target *target);
void actions_free(Target *target);

/* Copies its texts. */
void actions_add(Target *target, TargetAction action);

void actions_log(Target *target, LogLevel level, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Adds to a counter of the mapping. */
void actions_count(Target *target, Metric metric, const char *mapping, size_t amount);

/* A zeroed job of `size` bytes. When it comes back, `finish` is called to take its outcome and free
 * its members; the job itself and the members of Job are freed afterwards. */
void *job_new(size_t size, JobKind kind, void (*finish)(Target *, Job *), void *owner);

/* For a job that is not a node's; see nodes_run(). */
void actions_run(Target *target, Job *job);

void actions_finish_job(Target *target, Job *job);
bool actions_await_jobs(const Target *target);

/* Logs that a job of the journal has failed, and returns when to try again. */
int64_t actions_journal_failed(Target *target, const Job *job);

/* Runs a ReadStateJob. */
void actions_read_state(Target *target, const char *prefix, void (*finish)(Target *, Job *),
                        void *owner);
