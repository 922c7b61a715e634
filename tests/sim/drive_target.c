#include "drive_target.h"

#include "agenda.h"
#include "cachetail/target/core.h"
#include "cachetail/target/stored.h"
#include "census.h"
#include "executor.h"
#include "model_binlog.h"
#include "model_journal.h"
#include "promise.h"
#include "story.h"

#include <inttypes.h>

#define NOT_READING (-1)
/* How often the real process looks at the topology without being asked to. */
#define DISCOVERY_INTERVAL (2 * SECOND)
/* How long an orderly stop may take before the process is killed. */
#define STOP_PATIENCE (2 * SECOND)

typedef enum {
    APPLIER_RUNNING,
    APPLIER_STOPPING,
    APPLIER_CRASHING, /* nothing that its core asks for is done any more */
    APPLIER_ENDED,
} ApplierState;

/* One life of a process. */
typedef struct {
    char name[16];
    unsigned number;
    ApplierState state;
    int64_t downtime; /* once it has ended */
    int64_t wall_skew;
    Target *target;
    Alarm turn;
    GQueue events; /* of TargetEvent */
    bool holds[MOST_PARTITIONS];
    int64_t cursors[PASS_COUNT][MOST_PARTITIONS];
    int64_t delivered[MOST_PARTITIONS]; /* the first pass has been checked up to here */
    int64_t rests_until[PASS_COUNT];
    Alarm discovery;
    unsigned topology_version; /* one more than that of the last which it was given */
    SimExecutor *journal;
    GPtrArray *nodes; /* of SimExecutor, by id */
    GPtrArray *refreshes;
} Applier;

typedef struct {
    Applier *applier;
    size_t server;
    int64_t began;
} ApplierPoll;

static struct {
    Applier *lives[MOST_APPLIERS]; /* the latest of each process */
    unsigned owners[MOST_PARTITIONS];
    int64_t blind_until;
    int64_t slow_until;
    bool is_kept_down;
} fleets[MOST_TARGETS];
#define fleet (fleets[agenda_target])

static Instant time_of(const Applier *applier)
{
    Instant time = agenda_instant();
    time.wall += applier->wall_skew;
    return time;
}

static void wake(Applier *applier)
{
    alarm_set(&applier->turn, agenda_now() + dice_span(10, 300));
}

static void post(Applier *applier, TargetEvent event)
{
    g_queue_push_tail(&applier->events, g_memdup2(&event, sizeof event));
    wake(applier);
}

static void take_job(void *process, Job *job)
{
    post(process, (TargetEvent){.kind = TARGET_JOB, .job = job});
}

static ExecutorOwner as_owner(Applier *applier)
{
    return (ExecutorOwner){take_job, applier, applier->name, applier->holds};
}

/* ---- Actions ---- */

static void end_poll(void *data)
{
    const ApplierPoll *poll = data;
    if (poll->applier->state == APPLIER_RUNNING)
        post(poll->applier,
             (TargetEvent){.kind = TARGET_VIEW,
                           .poll = {poll->server, shop_view(poll->server, poll->began)}});
}

static void start_poll(Applier *applier, size_t server)
{
    ApplierPoll *poll = agenda_new(ApplierPoll);
    *poll = (ApplierPoll){applier, server, agenda_now()};
    agenda_after(dice_span(100, 10 * MILLISECOND), end_poll, poll);
}

static SimExecutor *find_idle_refresher(Applier *applier)
{
    for (size_t i = 0; i < applier->refreshes->len; i++) {
        SimExecutor *executor = applier->refreshes->pdata[i];
        if (executor->job == NULL && !executor->is_closed)
            return executor;
    }
    SimExecutor *executor = refresh_executor_new(as_owner(applier));
    g_ptr_array_add(applier->refreshes, executor);
    return executor;
}

static void count_deferrals(const SaveJob *job)
{
    g_autoptr(Pb__Progress) progress =
        setup.has_table[SHOP_PRODUCTS] ? progress_unpack(job->progress, broker_id()) : NULL;
    if (progress != NULL && progress->n_deferrals > 0)
        census_count(progress->deferrals[0]->kind == PB__DEFERRAL__KIND__SETS ? SAW_SET_DEFERRAL
                                                                              : SAW_DEFERRAL);
}

/* Only where the tail's shortcut serves another target, which has marked the keys as deleted. */
static void check_first_pass(Applier *applier, const SaveJob *job)
{
    if (agenda_target == 0 || !setups[0].is_one_process)
        return;
    g_autoptr(Pb__Progress) progress = progress_unpack(job->progress, broker_id());
    int64_t *offset = &applier->delivered[job->partition];
    for (*offset = MAX(*offset, broker_first(job->partition)); *offset < progress->delivered;
         ++*offset) {
        g_autoptr(Pb__Record) record = record_unpack(broker_record(job->partition, *offset), NULL);
        promise_check_first_pass(record);
    }
}

static void run_target_job(Applier *applier, Job *job, unsigned node_id)
{
    if (applier->state == APPLIER_CRASHING) {
        SimExecutor nobody = {.owner = as_owner(applier), .job = job};
        executor_break(&nobody, "the process has crashed");
        return;
    }
    /* A build's pattern starts with a list of characters. */
    bool is_sweeping = job->kind == JOB_LIST &&
                       !bytes_start_with(((ListJob *)job)->scan.pattern, bytes_of_text("["));
    if (job->kind == JOB_DELETE && ((DeleteJob *)job)->pass == PASS_FIRST &&
        ((DeleteJob *)job)->is_ripe)
        census_count(SAW_MERGED_PASS);
    if (job->kind == JOB_SAVE) {
        count_deferrals((SaveJob *)job);
        check_first_pass(applier, (SaveJob *)job);
    }
    if (job->kind == JOB_DELETE || job->kind == JOB_BLOOM || is_sweeping ||
        job->kind == JOB_REMOVE || job->kind == JOB_MEMBERS || job->kind == JOB_REFRESH)
        promise_note_work();
    if (job->kind < JOB_REFRESH)
        executor_submit(applier->nodes->pdata[node_id], job);
    else
        executor_submit(job_is_for_journal(job) ? applier->journal : find_idle_refresher(applier),
                        job);
}

/* Some things show only in the log. If its words change, a large run says that they are missing. */
static void take_log_line(const Applier *applier, const char *text)
{
    tell("%s logs: %s", applier->name, text);
    if (strstr(text, "may have gone back in time") != NULL) {
        promise_check_rewind(text);
        census_count(SAW_REWIND);
    } else if (g_str_has_prefix(text, "sweeping every mapping")) {
        census_count(SAW_RECOVERY);
    } else if (strstr(text, "too many narrower sweeps") != NULL && !census_has_seen(SAW_MERGE)) {
        census_count(SAW_MERGE);
    }
}

static void move_cursor(Applier *applier, const TargetAction *action)
{
    bool seeks = action->kind == TARGET_SEEK;
    applier->cursors[action->cursor][action->partition] = seeks ? action->offset : NOT_READING;
    if (seeks && action->cursor == PASS_FIRST)
        applier->delivered[action->partition] = action->offset;
    wake(applier);
    bool has_other_reason =
        setup.replicas > 0 || census_has_seen(SAW_REWIND) || census_has_seen(SAW_RANGE_LETTER);
    if (seeks && action->cursor == PASS_REREAD && !has_other_reason)
        census_count(SAW_FULL_QUEUE);
}

static void carry_out(Applier *applier, const TargetAction *action)
{
    if (applier->state == APPLIER_CRASHING && action->kind != TARGET_RUN_JOB)
        return;
    switch (action->kind) {
    case TARGET_RUN_JOB:
        run_target_job(applier, action->job, action->node_id);
        break;
    case TARGET_OPEN_NODE:
        g_ptr_array_set_size(applier->nodes, (int)MAX(applier->nodes->len, action->node_id + 1));
        applier->nodes->pdata[action->node_id] =
            node_executor_new(as_owner(applier), action->endpoint);
        break;
    case TARGET_CLOSE_NODE:
        executor_close(applier->nodes->pdata[action->node_id]);
        break;
    case TARGET_FIND_NODES:
        alarm_set(&applier->discovery,
                  agenda_now() + dice_span(2 * MILLISECOND, 500 * MILLISECOND));
        break;
    case TARGET_POLL:
        start_poll(applier, action->poll.server);
        break;
    case TARGET_SEEK:
    case TARGET_UNSEEK:
        move_cursor(applier, action);
        break;
    case TARGET_LOG:
        take_log_line(applier, action->text);
        break;
    case TARGET_COUNT:
        if (action->metric == METRIC_SWEEPS || action->metric == METRIC_SWEPT_KEYS)
            census_count(action->metric == METRIC_SWEEPS ? SAW_SWEEP : SAW_SWEPT_KEY);
        break;
    }
}

static void carry_out_all(Applier *applier)
{
    for (const TargetAction *action; (action = target_next_action(applier->target)) != NULL;)
        carry_out(applier, action);
}

static void handle(Applier *applier, TargetEvent event)
{
    target_handle(applier->target, time_of(applier), &event);
    carry_out_all(applier);
}

/* ---- The loop ---- */

static void handle_posted(Applier *applier)
{
    while (applier->events.length > 0) {
        g_autofree TargetEvent *event = g_queue_pop_head(&applier->events);
        handle(applier, *event);
    }
}

static bool read_cursor(Applier *applier, Pass cursor)
{
    unsigned start = dice_below(setup.partitions);
    for (unsigned i = 0; i < setup.partitions; i++) {
        unsigned partition = (start + i) % setup.partitions;
        int64_t *offset = &applier->cursors[cursor][partition];
        if (*offset == NOT_READING || *offset == broker_end(partition) || !broker_is_up(partition))
            continue;
        if (*offset > broker_end(partition))
            story_fail("a cursor is sent past the end of partition %u", partition);
        TargetEvent event = {.kind = TARGET_RECORD,
                             .read = {.cursor = cursor, .partition = partition, .offset = *offset}};
        if (*offset < broker_first(partition)) {
            tell("%s finds the records %u/%" PRId64 " to %" PRId64 " gone", applier->name,
                 partition, *offset, broker_first(partition) - 1);
            event.kind = TARGET_GAP;
            event.read.offset = *offset = broker_first(partition);
            census_count(SAW_GAP);
        } else {
            event.read.record = broker_record(partition, (*offset)++);
        }
        handle(applier, event);
        return true;
    }
    return false;
}

/* Lowers *wake_at if the cursor rests. */
static bool read_in_time(Applier *applier, Pass cursor, int64_t *wake_at)
{
    int64_t *rests_until = &applier->rests_until[cursor];
    if (agenda_now() < *rests_until) {
        *wake_at = MIN(*wake_at, *rests_until);
        return false;
    }
    bool has_read = read_cursor(applier, cursor);
    if (has_read && agenda_now() < fleet.slow_until && cursor != PASS_REREAD)
        *rests_until =
            agenda_now() + dice_between(0, cursor == PASS_FIRST ? 400 * MILLISECOND : 3 * SECOND);
    return has_read;
}

static void start_applier(void *data);

static void end_life(Applier *applier)
{
    tell("%s has ended", applier->name);
    applier->state = APPLIER_ENDED;
    g_clear_pointer(&applier->target, target_free);
    agenda_after(applier->downtime, start_applier, GUINT_TO_POINTER(applier->number));
}

static void take_turn(void *data)
{
    Applier *applier = data;
    if (applier->state == APPLIER_ENDED)
        return;
    handle_posted(applier);
    int64_t wake_at = target_advance(applier->target, time_of(applier));
    carry_out_all(applier);
    if (applier->state != APPLIER_RUNNING && target_has_stopped(applier->target)) {
        end_life(applier);
        return;
    }
    bool has_read = false;
    for (Pass cursor = 0; applier->state == APPLIER_RUNNING && cursor < PASS_COUNT; cursor++)
        for (int left = 3; left > 0 && target_wants_record(applier->target, cursor) &&
                           read_in_time(applier, cursor, &wake_at);
             left--)
            has_read = true;
    if (has_read)
        wake(applier);
    else
        alarm_set(&applier->turn, MAX(wake_at, agenda_now() + 1));
}

void appliers_wake(void)
{
    FOR_EACH_TARGET
        for (unsigned i = 0; i < setup.appliers; i++)
            if (fleet.lives[i] != NULL)
                alarm_set(&fleet.lives[i]->turn, agenda_now() + broker_latency());
}

void applier_pass_early(const Batch *batch)
{
    Applier *applier = fleet.lives[0];
    if (applier == NULL || applier->state != APPLIER_RUNNING)
        return;
    if (target_wants_early(applier->target))
        census_count(SAW_EARLY_PASS);
    g_autoptr(GBytes) record = batch_pack(batch);
    handle(applier, (TargetEvent){.kind = TARGET_EARLY, .read.record = bytes_of_block(record)});
    wake(applier);
}

/* ---- The topology, and claims ---- */

static void discover(void *data)
{
    Applier *applier = data;
    if (applier->state != APPLIER_RUNNING)
        return;
    alarm_set(&applier->discovery, agenda_now() + DISCOVERY_INTERVAL);
    if (agenda_now() < fleet.blind_until ||
        applier->topology_version == cache_topology_version() + 1)
        return;
    applier->topology_version = cache_topology_version() + 1;
    /* The model keeps every topology until the history ends. */
    g_autoptr(Topology) topology = cache_topology();
    tell("%s learns the topology", applier->name);
    for (size_t i = 0; i < topology_count(topology); i++)
        tell("  \"%s\" is on port %u", topology_node(topology, i)->label,
             topology_node(topology, i)->endpoint.port);
    post(applier, (TargetEvent){.kind = TARGET_TOPOLOGY, .redis.topology = topology});
}

void appliers_blind(int64_t duration)
{
    if (duration > 0)
        tell("FAULT: no change of topology is learnt for %.3f", (double)duration / SECOND);
    fleet.blind_until = agenda_now() + duration;
}

void appliers_slow_down(int64_t duration)
{
    tell("FAULT: records are read slowly for %.3f", (double)duration / SECOND);
    fleet.slow_until = agenda_now() + duration;
}

static void learn_claims(void *data)
{
    Applier *applier = data;
    for (unsigned i = 0; applier->state == APPLIER_RUNNING && i < setup.partitions; i++) {
        bool holds = fleet.owners[i] == applier->number;
        if (holds == applier->holds[i])
            continue;
        tell("%s %s partition %u", applier->name, holds ? "takes" : "gives up", i);
        const Applier *other = setup.appliers > 1 ? fleet.lives[1 - applier->number] : NULL;
        if (holds && other != NULL && other->state == APPLIER_RUNNING && other->holds[i])
            census_count(SAW_DOUBLE_OWNER);
        applier->holds[i] = holds;
        post(applier, (TargetEvent){.kind = TARGET_CLAIM, .claim = {i, holds}});
    }
}

static void hand_over(unsigned partition)
{
    Applier *loser = fleet.lives[fleet.owners[partition]];
    fleet.owners[partition] = 1 - fleet.owners[partition];
    Applier *winner = fleet.lives[fleet.owners[partition]];
    agenda_after(dice_span(MILLISECOND, 2 * SECOND), learn_claims, loser);
    agenda_after(dice_span(MILLISECOND, SECOND), learn_claims, winner);
}

void appliers_rebalance(void)
{
    unsigned partition = dice_below(setup.partitions);
    tell("FAULT: partition %u is given to the other process", partition);
    hand_over(partition);
}

/* ---- Lives ---- */

static void start_applier(void *data)
{
    if (fleet.is_kept_down) {
        agenda_after(SECOND, start_applier, data);
        return;
    }
    Applier *applier = agenda_new(Applier);
    applier->number = GPOINTER_TO_UINT(data);
    g_snprintf(applier->name, sizeof applier->name, "apply %c", 'A' + applier->number);
    tell("%s starts", applier->name);
    applier->wall_skew = dice_percent(10) ? dice_between(-MINUTE, MINUTE) : 0;
    applier->target =
        target_new(setup.config, broker_id(), setup.partitions, dice_below(UINT32_MAX));
    applier->turn = (Alarm){take_turn, applier, NEVER, agenda_target};
    applier->discovery = (Alarm){discover, applier, NEVER, agenda_target};
    for (Pass cursor = 0; cursor < PASS_COUNT; cursor++)
        for (unsigned i = 0; i < MOST_PARTITIONS; i++)
            applier->cursors[cursor][i] = NOT_READING;
    applier->journal = journal_executor_new(as_owner(applier));
    applier->nodes = agenda_adopt(g_ptr_array_new(), (GDestroyNotify)g_ptr_array_unref);
    applier->refreshes = agenda_adopt(g_ptr_array_new(), (GDestroyNotify)g_ptr_array_unref);
    fleet.lives[applier->number] = applier;
    alarm_set(&applier->discovery, agenda_now() + dice_span(100, 100 * MILLISECOND));
    agenda_after(dice_span(100, 100 * MILLISECOND), learn_claims, applier);
}

static void close_executors(const GPtrArray *executors)
{
    for (size_t i = 0; i < executors->len; i++)
        if (executors->pdata[i] != NULL)
            executor_close(executors->pdata[i]);
}

/* A core can be freed only once it has stopped, so it is stopped with nobody listening. */
static void crash(void *data)
{
    Applier *applier = data;
    if (applier->state == APPLIER_ENDED)
        return;
    bool must_stop = applier->state == APPLIER_RUNNING;
    applier->state = APPLIER_CRASHING;
    executor_close(applier->journal);
    close_executors(applier->nodes);
    close_executors(applier->refreshes);
    if (must_stop)
        post(applier, (TargetEvent){.kind = TARGET_STOP});
    for (int turns = 0; applier->state != APPLIER_ENDED; turns++) {
        if (turns == 1000)
            story_fail("%s does not stop, although all its jobs are back", applier->name);
        take_turn(applier);
    }
}

void applier_restart(unsigned number, bool is_orderly, int64_t downtime)
{
    /* A sweep that is repeated takes a watermark's SWEEPS-FROM back. If the progress does not say
     * so yet, that looks like a loss. */
    if ((setup.config->delays.count > 1 || setup.replicas > 0) &&
        (census_has_seen(SAW_SWEEP) || setup.has_table[SHOP_PRODUCTS]))
        promise_allow_rewinds();
    Applier *applier = fleet.lives[number];
    if (applier->state == APPLIER_ENDED)
        return;
    tell("FAULT: %s %s", applier->name, is_orderly ? "is told to stop" : "crashes");
    applier->downtime = downtime;
    census_count(is_orderly ? SAW_STOP : SAW_CRASH);
    if (!is_orderly) {
        crash(applier);
    } else if (applier->state == APPLIER_RUNNING) {
        applier->state = APPLIER_STOPPING;
        post(applier, (TargetEvent){.kind = TARGET_STOP});
        agenda_after(STOP_PATIENCE, crash, applier);
    }
}

void appliers_keep_down(bool keeps)
{
    fleet.is_kept_down = keeps;
    for (unsigned i = 0; keeps && i < setup.appliers; i++)
        applier_restart(i, dice_percent(50), 0);
}

void appliers_begin(void)
{
    for (unsigned i = 0; i < setup.partitions; i++)
        fleet.owners[i] = dice_below(setup.appliers);
    for (unsigned i = 0; i < setup.appliers; i++)
        start_applier(GUINT_TO_POINTER(i));
}

void appliers_end(void)
{
    for (unsigned i = 0; i < setup.appliers && fleet.lives[i] != NULL; i++)
        crash(fleet.lives[i]);
    memset(&fleet, 0, sizeof fleet);
}
