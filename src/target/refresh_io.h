/* Runs refresh jobs, on a pool. */
#pragma once

#include "cachetail/base/pool.h"
#include "cachetail/target/jobs.h"

/* Each of its threads has a Refresher as its context. */
Pool *refresh_pool_new(const Config *config);

typedef struct Refresher Refresher;

void refresh_job_run(Refresher *refresher, Worker *worker, RefreshJob *job);
void row_check_job_run(Refresher *refresher, RowCheckJob *job);
