/* The target's jobs for the journal. */
#include "executor.h"

#include "agenda.h"
#include "cachetail/target/stored.h"
#include "census.h"
#include "model_journal.h"
#include "story.h"

#include <inttypes.h>

static void reply_from_journal(SimExecutor *executor, bool has_succeeded)
{
    if (!has_succeeded)
        job_set_error(executor->job, "the journal does not answer");
    executor_then(executor, broker_latency(), executor_finish);
}

static void read_bounds(SimExecutor *executor)
{
    LoadJob *job = (LoadJob *)executor->job;
    job->origin = broker_origin();
    job->first = broker_first(job->partition);
    job->end = broker_end(job->partition);
    reply_from_journal(executor, broker_answers(job->partition));
}

static void load_progress(SimExecutor *executor, LoadJob *job)
{
    g_autofree char *name = progress_name(job->partition);
    if (!broker_answers(BROKER_TABLES)) {
        reply_from_journal(executor, false);
        return;
    }
    job->progress = broker_get(name) != NULL ? g_bytes_ref(broker_get(name)) : NULL;
    executor_then(executor, broker_latency(), read_bounds);
}

static void look_at_progress(const SimExecutor *executor, const SaveJob *job, GBytes *former)
{
    if (story_mode == STORY_SILENT && setup.replicas == 0)
        return;
    g_autoptr(Pb__Progress) progress = progress_unpack(job->progress, broker_id());
    tell("%s saves partition %u: applied %" PRId64 ", settled %" PRId64 ", verified %" PRId64
         ", %zu sweeps, %zu replicas pending, letters of %zu kinds",
         executor->owner.name, job->partition, progress->applied, progress->settled,
         progress->verified, progress->sweeps != NULL ? progress->sweeps->n_pending : 0,
         progress->n_owed, progress->n_letters);
    /* A sight may throw the dice, so a story that is told must count no more than a silent one. */
    if (setup.replicas == 0)
        return;
    if (progress->n_owed > 0)
        census_count(SAW_REPLICA_LEFT_OUT);
    g_autoptr(Pb__Progress) before =
        progress->repayments > 0 ? progress_unpack(former, broker_id()) : NULL;
    if (before != NULL && before->repayments < progress->repayments)
        census_count(SAW_REPAYMENT);
}

static bool save_progress(const SimExecutor *executor, const SaveJob *job)
{
    if (!executor->owner.holds[job->partition])
        return false;
    g_autofree char *name = progress_name(job->partition);
    g_autoptr(GBytes) former = broker_get(name) != NULL ? g_bytes_ref(broker_get(name)) : NULL;
    bool is_durable = broker_put(name, job->progress);
    if (broker_get(name) == job->progress)
        look_at_progress(executor, job, former);
    if (is_durable)
        broker_release(job->partition, job->release);
    return is_durable;
}

static bool read_state(ReadStateJob *job)
{
    if (!broker_answers(BROKER_TABLES))
        return false;
    job->values = state_values_new();
    broker_get_all(job->prefix, job->values);
    return true;
}

/* Nobody drops letters here, so the drop mark is always 0. */
static bool keep_letters(LettersJob *job)
{
    if (!broker_answers(BROKER_TABLES))
        return false;
    if (!job->must_read)
        return broker_change_letters(job->removals, job->puts);
    job->stored = letter_set_new();
    for (GTreeNode *at = g_tree_node_first(broker_letters()); at != NULL; at = g_tree_node_next(at))
        letter_set_put(job->stored, g_tree_node_value(at));
    return true;
}

static bool append_records(const AppendJob *job)
{
    for (size_t i = 0; i < job->records->count; i++) {
        g_autoptr(Pb__Record) record = record_unpack(job->records->entries[i].record, NULL);
        if (record != NULL && record->replay)
            census_count(SAW_AUTO_REPLAY);
    }
    return broker_append_own(job->records);
}

static void run_journal_job(SimExecutor *executor)
{
    Job *job = executor->job;
    switch (job->kind) {
    case JOB_LOAD:
        load_progress(executor, (LoadJob *)job);
        break;
    case JOB_SAVE:
        reply_from_journal(executor, save_progress(executor, (SaveJob *)job));
        break;
    case JOB_READ_STATE:
        reply_from_journal(executor, read_state((ReadStateJob *)job));
        break;
    case JOB_LETTERS:
        reply_from_journal(executor, keep_letters((LettersJob *)job));
        break;
    default:
        g_assert(job->kind == JOB_APPEND);
        reply_from_journal(executor, append_records((AppendJob *)job));
    }
}

static void send_journal_job(SimExecutor *executor)
{
    executor_then(executor, broker_latency(), run_journal_job);
}

SimExecutor *journal_executor_new(ExecutorOwner owner)
{
    return executor_new(sizeof(SimExecutor), owner, send_journal_job);
}
