#include "journal_io.h"

#include "cachetail/base/error.h"
#include "cachetail/journal/letters.h"
#include "cachetail/journal/publish.h"
#include "cachetail/target/stored_io.h"

static bool load(Journal *journal, LoadJob *job, GError **error)
{
    g_autofree char *name = progress_name(job->partition);
    Stretch kept = {0};
    bool done = journal_get(journal, name, &job->progress, error) &&
                journal_bounds(journal, job->partition, 1, &kept, error);
    job->origin = journal_origin(journal);
    job->first = kept.from;
    job->end = kept.to;
    return done;
}

static bool save(Journal *journal, JournalClaim *claim, SaveJob *job, GError **error)
{
    /* The claim may come back before the core hears that it was gone, so this is a failure. */
    if (!journal_claim_holds(claim, job->partition))
        return error_fail(error, "partition %u is being handed over", job->partition);
    g_autofree char *name = progress_name(job->partition);
    KvItem item = {bytes_of_text(name), bytes_of_block(job->progress)};
    if (!journal_put(journal, KV_STATE, &item, 1, error))
        return false;
    journal_release(journal, job->partition, job->release);
    return true;
}

static bool update_letters(Journal *journal, LettersJob *job, GError **error)
{
    uint64_t expected = job->drop_mark;
    if (!letters_drop_mark(journal, &job->drop_mark, error))
        return false;
    if (!job->must_read && job->drop_mark == expected)
        return letters_remove(journal, job->removals, error) &&
               letters_put(journal, job->puts, error);
    job->stored = letters_read(journal, NULL, NULL, error);
    return job->stored != NULL;
}

static bool run_job(Journal *journal, JournalClaim *claim, Job *job, GError **error)
{
    ReadStateJob *read = (ReadStateJob *)job;
    const AppendJob *append = (AppendJob *)job;
    switch (job->kind) {
    case JOB_LOAD:
        return load(journal, (LoadJob *)job, error);
    case JOB_SAVE:
        return save(journal, claim, (SaveJob *)job, error);
    case JOB_READ_STATE:
        read->values = state_values_read(journal, read->prefix, error);
        return read->values != NULL;
    case JOB_LETTERS:
        return update_letters(journal, (LettersJob *)job, error);
    case JOB_APPEND:
        return records_publish(append->records, journal, error);
    default:
        g_assert_not_reached();
    }
}

void journal_job_run(Journal *journal, JournalClaim *claim, Job *job)
{
    g_autoptr(GError) error = NULL;
    if (!run_job(journal, claim, job, &error))
        job->error = g_strdup(error->message);
}
