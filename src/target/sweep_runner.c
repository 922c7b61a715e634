#include "sweep_runner.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "sweep_scan.h"

#define BATCHES_PER_SECOND 20
#define LARGEST_BATCH 1000
#define IDLE_CONNECTION_LIFE (5 * SECOND)

/* Scans that follow each other keep Redis busy for a quarter of the time, once they have used up a
 * first allowance. The rest between two is bounded, since stale keys wait for its end. */
#define BUSY_ONE_IN 4
#define ALLOWANCE (4 * SECOND)
#define LEAST_REST (20 * MILLISECOND)
#define LONGEST_REST (10 * SECOND)

struct SweepRunner {
    Sweeper *sweeper;
    char *label;
    Worker *thread;
    Worker *worker; /* the same, for the thread itself */
    RedisConnection *connection;
    Invalidator *invalidator;
    Backoff backoff;
    int64_t rested_at; /* when the scans so far will have been paid for */

    /* The scan in progress */
    char *address;
    RedisIdentity identity;
    bool troubled; /* a problem is shown, until something succeeds */
    bool partial;  /* it failed for some target */
};

/* With a reference to the topology that the node lies in. */
static const RedisNode *find_node(const SweepRunner *runner, Topology **topology)
{
    *topology = router_topology(runner->sweeper->setup.router, NULL);
    int index = *topology != NULL ? topology_find(*topology, runner->label) : TOPOLOGY_NO_NODE;
    return index >= 0 ? topology_node(*topology, index) : NULL;
}

static bool connect_node(SweepRunner *runner, GError **error)
{
    g_autoptr(Topology) topology = NULL;
    const RedisNode *node = find_node(runner, &topology);
    if (node == NULL)
        return error_fail(error, "it is no longer a node");
    if (runner->address == NULL)
        runner->address = g_strdup(node->endpoint.label);
    return redis_connect(runner->connection, &node->endpoint, error);
}

static bool is_still_master(const SweepRunner *runner)
{
    g_autoptr(Topology) topology = NULL;
    const RedisNode *node = find_node(runner, &topology);
    return node != NULL && strcmp(node->endpoint.label, runner->address) == 0;
}

static bool back_off(SweepRunner *runner, const char *problem)
{
    if (worker_stopping(runner->worker))
        return false;
    sweeper_set_problem(runner->sweeper, runner->label, problem);
    runner->troubled = true;
    router_refresh(runner->sweeper->setup.router);
    return worker_sleep(runner->worker, backoff_next(&runner->backoff));
}

/* A cursor is worth something only on the same process, with the same data. Without INFO, only an
 * unbroken connection shows that. */
static bool recover(void *data, const char *problem)
{
    SweepRunner *runner = data;
    uint64_t session = redis_session(runner->connection);
    g_autoptr(GError) error = NULL;
    while (back_off(runner, error != NULL ? error->message : problem) && is_still_master(runner)) {
        g_clear_error(&error);
        if (!connect_node(runner, &error) || !redis_identify(runner->connection, &error))
            continue;
        const RedisIdentity *now = redis_identity(runner->connection);
        return (now->run_id[0] != '\0' || redis_session(runner->connection) == session) &&
               strcmp(now->run_id, runner->identity.run_id) == 0 &&
               strcmp(now->replication_id, runner->identity.replication_id) == 0;
    }
    return false;
}

static bool proceed(void *data, size_t count)
{
    SweepRunner *runner = data;
    Sweeper *sweeper = runner->sweeper;
    /* The first call after a recovery comes before the retry, and the second after its success. */
    if (!runner->troubled && !runner->partial && runner->backoff.ceiling != 0) {
        runner->backoff = (Backoff){0};
        sweeper_set_problem(sweeper, runner->label, NULL);
    }
    runner->troubled = false;
    sweeper->stirred = true;
    int64_t delay =
        count > 0 ? pacer_reserve(&sweeper->pacer, sweeper->setup.config->sweep_rate, count) : 0;
    if (delay > 0)
        worker_sleep(runner->worker, delay);
    while (sweeper->paused && worker_wait(runner->worker, NEVER))
        continue;
    return !worker_stopping(runner->worker) && is_still_master(runner);
}

static bool refused(void *data, const char *mapping, const Invalidation *item)
{
    const SweeperSetup *setup = &((SweepRunner *)data)->sweeper->setup;
    return setup->refused(mapping, item, setup->data);
}

static void failed(void *data, const SweepTarget *target, const char *problem)
{
    SweepRunner *runner = data;
    runner->partial = true;
    sweeper_set_problem(runner->sweeper, runner->label, problem);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&runner->sweeper->lock);
    sweep_queue_repeat(runner->sweeper->queue, target);
}

static bool needs_scan(SweepRunner *runner, SlotSet *units)
{
    Sweeper *sweeper = runner->sweeper;
    if (sweeper->paused || !sweeper_find_units(sweeper, runner->label, units))
        return false;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sweeper->lock);
    return sweep_queue_needs_scan(sweeper->queue, units);
}

static void rest(SweepRunner *runner, int64_t began_at, int64_t busy)
{
    int64_t now = clock_now();
    runner->rested_at = MAX(runner->rested_at, began_at - ALLOWANCE) + busy * BUSY_ONE_IN;
    runner->rested_at = MIN(runner->rested_at, now + LONGEST_REST);
    int64_t least = runner->partial ? SECOND : LEAST_REST;
    worker_sleep(runner->worker, MAX(runner->rested_at - now, least));
}

/* The last deletes must have reached a server that was still the master. */
static bool confirm(SweepRunner *runner)
{
    g_autoptr(GError) error = NULL;
    return (redis_identify(runner->connection, &error) || recover(runner, error->message)) &&
           is_still_master(runner);
}

static void scan_node(SweepRunner *runner, const SlotSet *units, const ClusterHolding *holding)
{
    Sweeper *sweeper = runner->sweeper;
    uint64_t number = 0;
    g_mutex_lock(&sweeper->lock);
    g_autoptr(GPtrArray) targets = sweep_queue_begin(sweeper->queue, units, &number);
    g_mutex_unlock(&sweeper->lock);

    int64_t began_at = clock_now();
    int64_t batch = sweeper->setup.config->sweep_rate / BATCHES_PER_SECOND;
    runner->identity = *redis_identity(runner->connection);
    runner->partial = false;
    SweepScan scan = {.connection = runner->connection,
                      .invalidator = runner->invalidator,
                      .holding = holding,
                      .targets = targets,
                      .batch = CLAMP(batch, 1, LARGEST_BATCH),
                      .hooks = {proceed, recover, refused, failed, runner}};
    if (sweep_scan_run(&scan) && confirm(runner)) {
        if (!runner->partial)
            sweeper_set_problem(sweeper, runner->label, NULL);
        g_mutex_lock(&sweeper->lock);
        sweep_queue_finish(sweeper->queue, holding != NULL ? &scan.whole : units, number);
        g_mutex_unlock(&sweeper->lock);
        sweeper_announce(sweeper);
    }
    rest(runner, began_at, scan.busy);
}

static void attempt(SweepRunner *runner, const SlotSet *units)
{
    const SweeperSetup *setup = &runner->sweeper->setup;
    bool cluster = setup->config->redis.mode == REDIS_CLUSTER;
    ClusterHolding holding;
    g_autoptr(GError) error = NULL;
    g_clear_pointer(&runner->address, g_free);
    if (!connect_node(runner, &error) ||
        (cluster && !cluster_holding(runner->connection, &holding, &error))) {
        back_off(runner, error->message);
        return;
    }
    if (cluster && memcmp(&holding.owned, units, sizeof *units) != 0)
        router_refresh(setup->router);
    scan_node(runner, cluster ? &holding.owned : units, cluster ? &holding : NULL);
}

static void run(Worker *worker, void *data)
{
    SweepRunner *runner = data;
    runner->worker = worker;
    int64_t idle_at = NEVER;
    while (!worker_stopping(worker)) {
        SlotSet units;
        if (needs_scan(runner, &units)) {
            /* A pause or a cancellation that came before the sweep must spare even its first key.
             */
            sweeper_read_controls(runner->sweeper, clock_now());
            if (needs_scan(runner, &units))
                attempt(runner, &units);
            idle_at = clock_now() + IDLE_CONNECTION_LIFE;
            continue;
        }
        sweeper_set_problem(runner->sweeper, runner->label, NULL);
        if (clock_now() >= idle_at) {
            redis_disconnect(runner->connection);
            idle_at = NEVER;
        }
        worker_wait(worker, idle_at);
    }
}

SweepRunner *sweep_runner_start(Sweeper *sweeper, const char *label)
{
    SweepRunner *runner = g_new0(SweepRunner, 1);
    runner->sweeper = sweeper;
    runner->label = g_strdup(label);
    runner->connection = redis_connection_new(&sweeper->setup.config->redis);
    runner->invalidator = invalidator_new(runner->connection);
    runner->thread = worker_start("sweep", run, runner);
    return runner;
}

void sweep_runner_wake(SweepRunner *runner)
{
    waker_wake(worker_waker(runner->thread));
}

void sweep_runner_free(SweepRunner *runner)
{
    worker_stop(runner->thread);
    redis_interrupt(runner->connection);
    worker_join(runner->thread);
    sweeper_set_problem(runner->sweeper, runner->label, NULL);
    invalidator_free(runner->invalidator);
    redis_connection_free(runner->connection);
    g_free(runner->address);
    g_free(runner->label);
    g_free(runner);
}
