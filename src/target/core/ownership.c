#include "ownership.h"

#include "actions.h"
#include "cachetail/base/message.h"
#include "cachetail/target/stored.h"
#include "dead_letters.h"
#include "deferrals.h"
#include "indexes.h"
#include "late_passes.h"
#include "passes.h"
#include "probes.h"
#include "recoveries.h"
#include "redis_replicas.h"
#include "replays.h"
#include "replicas.h"
#include "rereads.h"
#include "source_marks.h"
#include "sweeps.h"

/* After this long without progress, a replica no longer keeps the journal from being trimmed. */
#define LONGEST_STANDSTILL (7 * DAY)
/* More repayments than a process can have ended without saving. */
#define UNSAVED_REPAYMENTS 65536
#define LOST_LATEST "the journal has lost its latest records"

/* The loading and saving of one partition's progress. */
typedef struct Saving {
    bool is_lost;     /* whatever is loaded is not to be believed */
    unsigned jobs;    /* more than one only at a stop */
    int64_t retry_at; /* after a failure */
    int64_t began_at; /* the last save */
    int64_t verified; /* these two are as that save has them */
    int64_t recovery_end;
    GBytes *stored; /* what the journal is known to have, or NULL */
} Saving;

/* ---- Taking up ---- */

/* Why what was stored cannot be relied on, or NULL. */
static const char *find_loss(const Target *target, const LoadJob *job, const Pb__Progress *stored)
{
    if (stored == NULL)
        return job->first > 0 ? "the progress is lost, and the journal has dropped records" : NULL;
    if (!g_str_equal(stored->journal, target->journal_id))
        return "the progress is not this journal's";
    return stored->settled > job->end || stored->settled < 0 ? LOST_LATEST : NULL;
}

static void move_cursors(Target *target, const Partition *partition, TargetActionKind how)
{
    for (Pass pass = PASS_FIRST; pass <= PASS_SETTLE; pass++)
        actions_add(target, (TargetAction){.kind = how,
                                           .cursor = pass,
                                           .partition = partition->number,
                                           .offset = partition->next[pass]});
}

static const Pb__Origin *find_origin(const Target *target, const LoadJob *job)
{
    const Pb__Origin *origin = job->origin;
    bool counts = origin != NULL && origin->position != NULL &&
                  job->partition < origin->n_offsets &&
                  g_str_equal(origin->journal, target->journal_id);
    return counts ? origin : NULL;
}

/* A new target begins at what was then the journal's end. NULL if the partition is not to. */
static Pb__Progress *progress_at_origin(const Target *target, const LoadJob *job)
{
    const Pb__Origin *origin = find_origin(target, job);
    if (origin == NULL)
        return NULL;
    Pb__Progress progress = PB__PROGRESS__INIT;
    progress.journal = origin->journal;
    progress.settled = origin->offsets[job->partition];
    progress.first_start = FIRST_START_RULED_OUT;
    g_autofree char *source = NULL;
    if (job->partition == 0)
        source_marks_learn(target->config, origin->position, &source);
    progress.source = source;
    g_autoptr(GBytes) packed = message_pack(&progress.base);
    return progress_unpack(packed, target->journal_id);
}

static void take_up(Target *target, Partition *partition, const LoadJob *job)
{
    g_autoptr(Pb__Progress) loaded = job->progress != NULL
                                         ? progress_unpack(job->progress, target->journal_id)
                                         : progress_at_origin(target, job);
    const char *loss = partition->saving->is_lost ? LOST_LATEST : find_loss(target, job, loaded);
    Pb__Progress blank = PB__PROGRESS__INIT;
    blank.settled = job->first;
    blank.first_start = loss != NULL ? FIRST_START_RULED_OUT : FIRST_START_TO_COME;
    const Pb__Progress *stored = loaded != NULL && loss == NULL ? loaded : &blank;

    partition->state = PARTITION_RUNNING;
    partition->next[PASS_FIRST] = partition->next[PASS_SETTLE] = stored->settled;
    partition->known_end = partition->end_then = job->end;
    partition->taken_up_at = target->time.now;
    partition->origin = find_origin(target, job);
    partition->first_start = stored->first_start;
    partition->source = stored->source[0] != '\0' ? g_strdup(stored->source) : NULL;
    partition->recovery_end = partition->saved_recovery_end = stored->recovery_end;
    partition->repayments_begun = partition->repayments_ended =
        stored->repayments + (stored != &blank ? UNSAVED_REPAYMENTS : 0);
    partition->saving->verified = stored->verified;
    partition->has_changed = true;
    actions_log(target, LOG_LEVEL_INFO, "applying partition %u from offset %" PRId64,
                partition->number, stored->settled);
    dead_letters_reset(target, partition->number);
    replicas_take_up(target, partition, stored);
    late_passes_take_up(target, partition, stored);
    deferrals_take_up(partition, stored);
    probes_take_up(target, partition, stored);
    if (partition->number == 0)
        sweeps_start(target, partition, stored->sweeps);
    move_cursors(target, partition, TARGET_SEEK);
    replays_request(target);
    if (loss != NULL)
        recoveries_add(target, partition, (NodeScope){0}, loss);
    else
        recoveries_follow_ring(target, partition, stored->ring);
}

/* Whether the job's partition is still ours, and the job has succeeded. */
static bool take_back(Target *target, const Job *job)
{
    const Partition *partition = job->owner;
    if (partition_is_dropped(partition))
        return false;
    partition->saving->jobs--;
    if (job->error != NULL)
        partition->saving->retry_at = actions_journal_failed(target, job);
    return job->error == NULL;
}

static void finish_load(Target *target, Job *base)
{
    LoadJob *job = (LoadJob *)base;
    if (take_back(target, base))
        take_up(target, base->owner, job);
    g_clear_pointer(&job->progress, g_bytes_unref);
    partition_unref(base->owner);
}

static void load(Target *target, Partition *partition)
{
    LoadJob *job = job_new(sizeof *job, JOB_LOAD, finish_load, partition_ref(partition));
    job->partition = partition->number;
    partition->saving->jobs++;
    actions_run(target, &job->job);
}

/* ---- Dropping ---- */

/* Nothing is saved: the next owner may have begun, and it can repeat what we did since last time.
 */
static void drop(Target *target, unsigned number)
{
    Partition *partition = g_steal_pointer(&target->partitions[number]);
    bool was_running = partition->state == PARTITION_RUNNING;
    partition->state = PARTITION_DROPPED;
    if (was_running) {
        move_cursors(target, partition, TARGET_UNSEEK);
        passes_abandon(target, partition);
        if (number == 0)
            sweeps_stop(target);
        probes_drop(partition);
        deferrals_drop(partition);
        late_passes_drop(partition);
        replicas_drop(partition);
        dead_letters_reset(target, number);
    }
    g_clear_pointer(&partition->saving->stored, g_bytes_unref);
    g_clear_pointer(&partition->saving, g_free);
    partition_unref(partition);
}

void ownership_claim(Target *target, unsigned number, bool is_held)
{
    if (!is_held && target->partitions[number] != NULL) {
        actions_log(target, LOG_LEVEL_INFO, "partition %u is no longer ours", number);
        drop(target, number);
    } else if (is_held && target->partitions[number] == NULL) {
        target->partitions[number] = partition_new(number);
        target->partitions[number]->saving = g_new0(Saving, 1);
    }
}

void ownership_start_over(Target *target, unsigned number)
{
    drop(target, number);
    ownership_claim(target, number, true);
    target->partitions[number]->saving->is_lost = true;
}

/* ---- Saving ---- */

/* Messages that are packed one after another read as one. */
static GBytes *pack_progress(Target *target, Partition *partition)
{
    Pb__Progress progress = PB__PROGRESS__INIT;
    progress.journal = target->journal_id;
    progress.applied = partition->next[PASS_FIRST];
    progress.delivered = partition_done(partition, PASS_FIRST);
    progress.settled = partition_settled(partition);
    progress.verified = probes_verified(partition);
    progress.late_behind = progress.settled - late_passes_done(partition);
    progress.late_verified = MIN(probes_late_verified(partition), late_passes_done(partition));
    Pb__Delays delays = PB__DELAYS__INIT;
    delays.first = target->config->settle;
    delays.last = target->config->last_delay;
    progress.delays = &delays;
    progress.repayments = partition->repayments_begun;
    progress.next_replay = replays_next(target);
    progress.recovery_end = partition->recovery_end;
    progress.first_start = partition->first_start;
    progress.history_start = settle_gate_history_start(partition->gate);
    GString *packed = g_string_new(NULL);
    message_append(packed, &progress.base);
    if (partition->number == 0)
        sweeps_save(target, packed);
    deferrals_save(partition, packed);
    replicas_save(target, partition, packed);
    dead_letters_save(target, partition->number, packed);
    redis_replicas_save(target, partition, packed);
    probes_save(target, partition, packed);
    indexes_save(target, packed);
    return g_string_free_to_bytes(packed);
}

static void finish_save(Target *target, Job *base)
{
    SaveJob *job = (SaveJob *)base;
    Partition *partition = base->owner;
    if (take_back(target, base)) {
        partition->is_saved = true;
        partition->saved_recovery_end = partition->saving->recovery_end;
        partition->has_saved = true;
        partition->saving->stored = g_bytes_ref(job->progress);
    } else {
        partition->has_changed = true;
    }
    g_bytes_unref(job->progress);
    partition_unref(partition);
}

static void save(Target *target, Partition *partition)
{
    Saving *saving = partition->saving;
    g_autoptr(GBytes) progress = pack_progress(target, partition);
    partition->has_changed = false;
    saving->began_at = target->time.now;
    saving->verified = probes_verified(partition);
    saving->recovery_end = partition->recovery_end;
    if (saving->stored != NULL && g_bytes_equal(progress, saving->stored))
        return;
    g_clear_pointer(&saving->stored, g_bytes_unref);
    SaveJob *job = job_new(sizeof *job, JOB_SAVE, finish_save, partition_ref(partition));
    job->partition = partition->number;
    job->progress = g_steal_pointer(&progress);
    int64_t needed = MIN(replicas_lowest(target, partition, LONGEST_STANDSTILL),
                         rereads_lowest(target, partition));
    needed = MIN(needed, deferrals_lowest(partition));
    if (partition->number == 0)
        needed = MIN(needed, sweeps_lowest_unsaved(target));
    job->release = MIN(late_passes_done(partition), needed);
    saving->jobs++;
    actions_run(target, &job->job);
}

static bool may_save(const Target *target, const Partition *partition)
{
    return partition->recoveries == 0 && dead_letters_are_known(target, partition->number);
}

/* What no one waits for is saved a few times a second. Nodes' errors change unannounced. */
static bool wants_save(Target *target, const Partition *partition)
{
    const Saving *saving = partition->saving;
    bool is_awaited_by_wait = saving->verified < partition->barrier_end &&
                              partition->barrier_end <= probes_verified(partition);
    if (is_awaited_by_wait || partition->saved_recovery_end != partition->recovery_end)
        return true;
    return is_due(target,
                  saving->began_at + (partition->has_changed ? BUSY_INTERVAL : IDLE_INTERVAL));
}

void ownership_tend(Target *target)
{
    for (unsigned i = 0; i < target->partition_count; i++) {
        Partition *partition = target->partitions[i];
        if (partition == NULL || partition->saving->jobs > 0 ||
            !is_due(target, partition->saving->retry_at))
            continue;
        if (partition->state == PARTITION_LOADING) {
            load(target, partition);
        } else if (may_save(target, partition) && wants_save(target, partition)) {
            save(target, partition);
            wake_at(target, target->time.now + IDLE_INTERVAL);
        }
    }
}

void ownership_stop(Target *target)
{
    for (Partition *each = NULL; partition_next(target, &each);)
        if (may_save(target, each))
            save(target, each);
    for (unsigned i = 0; i < target->partition_count; i++)
        if (target->partitions[i] != NULL)
            drop(target, i);
}
