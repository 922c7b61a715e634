#include "actions.h"
#include "dead_letters.h"
#include "deletes.h"
#include "indexes.h"
#include "late_passes.h"
#include "ownership.h"
#include "passes.h"
#include "probes.h"
#include "recoveries.h"
#include "refreshes.h"
#include "replays.h"
#include "replicas.h"
#include "rereads.h"
#include "scan.h"
#include "searches.h"
#include "sets.h"
#include "sweeps.h"

Target *target_new(const Config *config, const char *journal_id, unsigned partitions, uint32_t seed)
{
    Target *target = g_new(Target, 1);
    *target = (Target){.config = config,
                       .journal_id = g_strdup(journal_id),
                       .random = g_rand_new_with_seed(seed),
                       .filings = filings_new(config->mappings),
                       .partition_count = partitions,
                       .partitions = g_new0(Partition *, partitions),
                       .left_out = g_new0(bool, config->mysql.replicas.count),
                       .logged_as_left_out = g_new0(bool, config->mysql.replicas.count)};
    target->visibility = visibility_new(1 + config->mysql.replicas.count, target->random);
    /* A network's replica must be met while it is attached: once it lags, it may not be. */
    for (size_t i = 0; i < config->mysql.replicas.count; i++)
        if (config->mysql.replicas.items[i].prefix > 0)
            visibility_watch(target->visibility, i + 1);
    actions_start(target);
    nodes_start(target);
    dead_letters_start(target);
    rereads_start(target);
    recoveries_start(target);
    indexes_start(target);
    sets_start(target);
    refreshes_start(target);
    replays_start(target);
    return target;
}

void target_free(Target *target)
{
    g_assert(target_has_stopped(target));
    replays_free(target);
    refreshes_free(target);
    sets_free(target);
    indexes_free(target);
    recoveries_free(target);
    rereads_free(target);
    dead_letters_free(target);
    nodes_free(target);
    actions_free(target);
    visibility_free(target->visibility);
    g_ptr_array_unref(target->filings);
    g_free(target->left_out);
    g_free(target->logged_as_left_out);
    g_free(target->partitions);
    g_rand_free(target->random);
    g_free(target->journal_id);
    g_free(target);
}

/* NULL leaves no node. */
static void adopt_topology(Target *target, Topology *topology)
{
    g_autoptr(GPtrArray) retired = nodes_adopt(target, topology);
    for (Partition *each = NULL; partition_next(target, &each);)
        probes_follow_topology(target, each);
    for (size_t i = 0; i < retired->len; i++) {
        scans_abandon(target, retired->pdata[i]);
        searches_abandon(target, retired->pdata[i]);
        sets_move_on(target, retired->pdata[i]);
        deletes_move_on(target, retired->pdata[i]);
    }
    sets_move_on(target, nodes_at(target, TOPOLOGY_NO_NODE));
    deletes_move_on(target, nodes_at(target, TOPOLOGY_NO_NODE));
}

static void take_topology(Target *target, Topology *topology, const char *error)
{
    if (topology != NULL && topology != nodes_topology(target))
        adopt_topology(target, topology);
    else if (nodes_topology(target) == NULL)
        replace_text(&nodes_at(target, TOPOLOGY_NO_NODE)->error, error);
}

static void take_reading(Target *target, const TargetEvent *event)
{
    Partition *partition = partition_find(target, event->read.partition);
    if (partition == NULL)
        return;
    if (event->kind == TARGET_RECORD)
        passes_take_record(target, event->read.cursor, partition, event->read.offset,
                           event->read.record);
    else if (!passes_take_gap(target, event->read.cursor, partition, event->read.offset))
        ownership_start_over(target, partition->number);
}

/* With every partition dropped, what would move on to another node is discarded. */
static void stop(Target *target)
{
    target->is_stopping = true;
    ownership_stop(target);
    refreshes_abandon(target);
    adopt_topology(target, NULL);
}

void target_handle(Target *target, Instant time, const TargetEvent *event)
{
    g_assert(time.now >= target->time.now);
    g_assert(!target->is_stopping || event->kind == TARGET_JOB);
    target->time = time;
    switch (event->kind) {
    case TARGET_CLAIM:
        ownership_claim(target, event->claim.partition, event->claim.is_held);
        break;
    case TARGET_TOPOLOGY:
        take_topology(target, event->redis.topology, event->redis.error);
        break;
    case TARGET_VIEW:
        visibility_take(target->visibility, time.now, event->poll.server, event->poll.view);
        break;
    case TARGET_RECORD:
    case TARGET_GAP:
        take_reading(target, event);
        break;
    case TARGET_EARLY:
        if (target_wants_early(target))
            passes_take_early(target, event->read.record);
        break;
    case TARGET_JOB:
        (event->job->node != NULL ? nodes_finish_job : actions_finish_job)(target, event->job);
        break;
    case TARGET_STOP:
        stop(target);
        break;
    }
    work_finish_all(target);
}

/* Mostly each part comes after those that give it work, which saves a round. One order matters: a
 * node that has come back is probed before its held keys are sent again, so that it is judged on
 * what it had acknowledged when it left, and a rewind reaches no further than it must. */
static void tend_all(Target *target)
{
    passes_tend(target);
    replicas_tend(target);
    for (Partition *each = NULL; partition_next(target, &each);)
        late_passes_tend(target, each);
    refreshes_tend(target);
    searches_tend(target);
    sets_tend(target);
    indexes_tend(target);
    sweeps_tend(target);
    for (Partition *each = NULL; partition_next(target, &each);)
        probes_tend(target, each);
    deletes_tend(target);
    nodes_tend(target);
    passes_choose_reread(target);
    recoveries_tend(target);
    dead_letters_tend(target);
    replays_tend(target);
    ownership_tend(target);
}

int64_t target_advance(Target *target, Instant time)
{
    g_assert(time.now >= target->time.now);
    if (target->is_stopping)
        return NEVER;
    target->time = time;
    do {
        target->wake_at = NEVER;
        tend_all(target);
    } while (work_finish_all(target) || target->wake_at <= time.now);
    for (Poll poll; visibility_next_poll(target->visibility, time.now, &poll, &target->wake_at);)
        actions_add(target, (TargetAction){.kind = TARGET_POLL, .poll = poll});
    return target->wake_at;
}

bool target_holds(const Target *target, unsigned partition)
{
    return target->partitions[partition] != NULL;
}

bool target_wants_record(const Target *target, Pass cursor)
{
    return !target->is_stopping && passes_want_record(target, cursor);
}

/* Another process might have the index, or refresh the same key meanwhile. */
bool target_wants_early(const Target *target)
{
    for (unsigned i = 0; i < target->partition_count; i++)
        if (partition_find(target, i) == NULL)
            return false;
    return target_wants_record(target, PASS_FIRST);
}

bool target_has_stopped(const Target *target)
{
    return target->is_stopping && !actions_await_jobs(target);
}

void target_measure(const Target *target, int64_t gauges[GAUGE_COUNT])
{
    gauges[GAUGE_FIRST_LAG] = passes_oldest_commit(target, PASS_FIRST);
    gauges[GAUGE_SETTLE_LAG] = passes_oldest_commit(target, PASS_SETTLE);
    gauges[GAUGE_LETTERS] = (int64_t)dead_letters_count(target);
    gauges[GAUGE_REPLICAS_BEHIND] = replicas_count_behind(target);
    gauges[GAUGE_NODES_DOWN] = nodes_topology(target) == NULL;
    for (size_t i = 0; i < nodes_count(target); i++)
        gauges[GAUGE_NODES_DOWN] += !node_is_up(nodes_at(target, (int)i));
    sweeps_measure(target, gauges);
    indexes_measure(target, gauges);
}
