/* The thread that owns the target's core. It turns news into events and actions into work for other
 * threads, and itself never waits for a server. */
#include "cachetail/target/apply.h"

#include "cachetail/base/log.h"
#include "cachetail/mysql/poller.h"
#include "cachetail/redis/router.h"
#include "early_nodes.h"
#include "journal_io.h"
#include "meter.h"
#include "pass_cursors.h"
#include "refresh_io.h"

#define STOP_PATIENCE (2 * SECOND)
/* Records that a cursor reads before the rest has its turn. */
#define STRIDE 32

struct Apply {
    const Config *config;
    Journal *journal;
    JournalClaim *claim;
    EarlyDeletes *early;
    Waker *waker;
    Worker *worker;

    /* The thread's own. */
    Target *target;
    Meter meter;
    PassCursors *cursors;
    Router *router;
    Topology *topology; /* as the core has it */
    Poller *poller;
    NodeIoCommon nodes_common;
    GHashTable *nodes; /* of NodeIo, by the core's id */
    Pool *journal_pool;
    Pool *refresh_pool;
    Mailbox *tasks_done;
};

/* ---- Actions ---- */

/* A job on its way through a pool. */
typedef struct {
    Task task;
    Job *job;
} JobTask;

static void run_journal_task(Task *task, G_GNUC_UNUSED Worker *worker, void *data)
{
    const Apply *apply = data;
    journal_job_run(apply->journal, apply->claim, ((JobTask *)task)->job);
}

static void run_refresh_task(Task *task, Worker *worker, void *refresher)
{
    Job *job = ((JobTask *)task)->job;
    if (job->kind == JOB_REFRESH)
        refresh_job_run(refresher, worker, (RefreshJob *)job);
    else
        row_check_job_run(refresher, (RowCheckJob *)job);
}

static NodeIo *find_node(const Apply *apply, unsigned id)
{
    return g_hash_table_lookup(apply->nodes, GUINT_TO_POINTER(id));
}

static void run_job(Apply *apply, const TargetAction *action)
{
    if (action->job->node != NULL) {
        node_io_submit(find_node(apply, action->node_id), action->job);
        return;
    }
    bool is_for_journal = job_is_for_journal(action->job);
    JobTask *task = g_new(JobTask, 1);
    *task = (JobTask){
        {.run = is_for_journal ? run_journal_task : run_refresh_task, .reply = apply->tasks_done},
        action->job};
    pool_submit(is_for_journal ? apply->journal_pool : apply->refresh_pool, &task->task);
}

static void carry_out(Apply *apply, const TargetAction *action)
{
    switch (action->kind) {
    case TARGET_RUN_JOB:
        run_job(apply, action);
        break;
    case TARGET_OPEN_NODE:
        g_hash_table_insert(apply->nodes, GUINT_TO_POINTER(action->node_id),
                            node_io_new(&apply->nodes_common, action->endpoint));
        break;
    case TARGET_CLOSE_NODE:
        early_deletes_route(apply->early, NULL, NULL);
        g_hash_table_remove(apply->nodes, GUINT_TO_POINTER(action->node_id));
        break;
    case TARGET_FIND_NODES:
        router_refresh(apply->router);
        break;
    case TARGET_POLL:
        poller_start(apply->poller, action->poll);
        break;
    case TARGET_SEEK:
        pass_cursors_seek(apply->cursors, action->cursor, action->partition, action->offset);
        break;
    case TARGET_UNSEEK:
        pass_cursors_drop(apply->cursors, action->cursor, action->partition);
        break;
    case TARGET_LOG:
        if (action->topic != NULL)
            log_on(action->level, action->topic, action->text);
        else
            log_write(action->level, "%s", action->text);
        break;
    case TARGET_COUNT:
        meter_count(action);
        break;
    }
}

static void carry_out_all(Apply *apply)
{
    for (const TargetAction *action; (action = target_next_action(apply->target)) != NULL;)
        carry_out(apply, action);
}

/* ---- Events ---- */

static void handle(Apply *apply, TargetEvent event)
{
    target_handle(apply->target, clock_instant(), &event);
    carry_out_all(apply);
}

static void take_back(Apply *apply, Job *job)
{
    meter_count_job(&apply->meter, job);
    handle(apply, (TargetEvent){TARGET_JOB, .job = job});
}

static void take_jobs(Apply *apply)
{
    for (Job *job; (job = mailbox_take(apply->nodes_common.done)) != NULL;)
        take_back(apply, job);
    for (JobTask *task; (task = mailbox_take(apply->tasks_done)) != NULL; g_free(task)) {
        if (!task->task.has_run)
            task->job->error = g_strdup("the service is stopping");
        take_back(apply, task->job);
    }
}

static void take_topology(Apply *apply)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Topology) topology = router_topology(apply->router, &error);
    if (topology != NULL && topology == apply->topology)
        return;
    handle(apply, (TargetEvent){TARGET_TOPOLOGY,
                                .redis = {topology, error != NULL ? error->message : ""}});
    if (topology == NULL)
        return;
    apply->topology = topology;
    NodeIo **nodes = g_new(NodeIo *, topology_count(topology));
    for (size_t i = 0; i < topology_count(topology); i++)
        nodes[i] = find_node(apply, target_node_id(apply->target, i));
    early_deletes_route(apply->early, topology, nodes);
}

static void take_news(Apply *apply)
{
    take_jobs(apply);
    take_topology(apply);
    for (unsigned i = 0; i < journal_partitions(apply->journal); i++) {
        bool is_held = journal_claim_holds(apply->claim, i);
        if (is_held != target_holds(apply->target, i))
            handle(apply, (TargetEvent){TARGET_CLAIM, .claim = {i, is_held}});
    }
    size_t server = 0;
    for (ServerView *view; poller_take(apply->poller, &server, &view);)
        handle(apply, (TargetEvent){TARGET_VIEW, .poll = {server, view}});
    for (GBytes *record;
         (record = early_deletes_next_pass(apply->early, target_wants_early(apply->target))) !=
         NULL;
         g_bytes_unref(record))
        handle(apply, (TargetEvent){TARGET_EARLY, .read.record = bytes_of_block(record)});
}

/* Returns whether it read anything. */
static bool read_records(Apply *apply, Pass pass)
{
    size_t count = 0;
    for (; count < STRIDE && target_wants_record(apply->target, pass); count++) {
        JournalEntry entry = {0};
        CursorResult result = pass_cursors_next(apply->cursors, pass, &entry);
        if (result == CURSOR_IDLE)
            break;
        handle(apply, (TargetEvent){result == CURSOR_GAP ? TARGET_GAP : TARGET_RECORD,
                                    .read = {pass, entry.partition, entry.offset, entry.record}});
    }
    return count > 0;
}

/* ---- The thread ---- */

static void open_parts(Apply *apply)
{
    const Config *config = apply->config;
    apply->target = target_new(config, journal_id(apply->journal),
                               journal_partitions(apply->journal), g_random_int());
    apply->meter = meter_start(config);
    apply->router = router_new(&config->redis, apply->waker);
    apply->poller = poller_new(&config->mysql, apply->waker);
    apply->nodes_common = (NodeIoCommon){.config = config, .done = mailbox_new(apply->waker)};
    apply->nodes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)node_io_free);
    apply->journal_pool =
        pool_new(&(PoolSetup){.name = "journal jobs", .most_threads = 1, .data = apply});
    apply->refresh_pool = refresh_pool_new(config);
    apply->tasks_done = mailbox_new(apply->waker);
}

/* Gives the journal a little while to take the progress. */
static void stop_target(Apply *apply)
{
    take_jobs(apply);
    handle(apply, (TargetEvent){.kind = TARGET_STOP});
    pool_free(apply->refresh_pool);
    int64_t deadline = clock_now() + STOP_PATIENCE;
    for (take_jobs(apply); !target_has_stopped(apply->target); take_jobs(apply)) {
        if (clock_now() >= deadline) {
            log_warning("stopping without saving the progress: the journal does not answer");
            journal_interrupt(apply->journal);
            break;
        }
        waker_wait(apply->waker, deadline);
    }
    pool_free(apply->journal_pool);
    take_jobs(apply);
}

static void close_parts(Apply *apply)
{
    meter_show(&apply->meter, NULL);
    target_free(apply->target);
    mailbox_free(apply->tasks_done);
    g_hash_table_unref(apply->nodes);
    mailbox_free(apply->nodes_common.done);
    poller_free(apply->poller);
    router_free(apply->router);
}

static void run(Worker *worker, void *data)
{
    Apply *apply = data;
    for (bool goes_on = true; goes_on;) {
        take_news(apply);
        int64_t wake_at = target_advance(apply->target, clock_instant());
        carry_out_all(apply);
        bool has_read = false;
        for (Pass pass = PASS_FIRST; pass < PASS_COUNT; pass++)
            has_read |= read_records(apply, pass);
        meter_show(&apply->meter, apply->target);
        goes_on = has_read ? !worker_stopping(worker) : worker_wait(worker, wake_at);
    }
    stop_target(apply);
    close_parts(apply);
}

static bool open_journal_parts(Apply *apply, GError **error)
{
    apply->claim = journal_claim(apply->journal, ROLE_APPLY, apply->waker, error);
    if (apply->claim != NULL)
        apply->cursors = pass_cursors_new(apply->journal, apply->waker, error);
    return apply->cursors != NULL;
}

Apply *apply_start(const Config *config, Journal *journal, GError **error)
{
    Apply *apply = g_new(Apply, 1);
    *apply = (Apply){.config = config, .journal = journal, .waker = waker_new()};
    apply->early = early_deletes_new(apply->waker);
    if (!open_journal_parts(apply, error)) {
        apply_stop(apply);
        return NULL;
    }
    open_parts(apply);
    apply->worker = worker_start_on("apply", apply->waker, run, apply);
    return apply;
}

EarlyDeletes *apply_early_deletes(Apply *apply)
{
    return apply->early;
}

bool apply_leads(Apply *apply)
{
    return journal_claim_holds(apply->claim, 0);
}

void apply_stop(Apply *apply)
{
    if (apply == NULL)
        return;
    worker_join(apply->worker);
    pass_cursors_free(apply->cursors);
    g_clear_pointer(&apply->claim, journal_claim_free);
    early_deletes_free(apply->early);
    waker_free(apply->waker);
    g_free(apply);
}
