/* What the journal's jobs say to the journal. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/target/jobs.h"

/* Waits for the journal, and fills the job in. */
void journal_job_run(Journal *journal, JournalClaim *claim, Job *job);
