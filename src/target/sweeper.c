#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/journal/record.h"
#include "sweep_runner.h"

/* How often the controls and the topology are looked at, while there are sweeps. */
#define TICK (250 * MILLISECOND)
/* The label of problems that are no one node's. */
#define WHOLE_CACHE "Redis"

void sweeper_announce(Sweeper *sweeper)
{
    sweeper->version++;
    waker_wake(sweeper->setup.waker);
}

uint64_t sweeper_version(Sweeper *sweeper)
{
    return sweeper->version;
}

void sweeper_set_problem(Sweeper *sweeper, const char *label, const char *problem)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sweeper->lock);
    if (problem == NULL) {
        if (g_hash_table_remove(sweeper->problems, label))
            sweeper->stirred = true;
        return;
    }
    log_warning("sweeps cannot go on on %s, and will be retried: %s", label, problem);
    g_autoptr(GString) text = g_string_new(NULL);
    if (strstr(problem, label) == NULL)
        g_string_printf(text, "on %s: ", label);
    bytes_append_harmless(text, bytes_of(problem, MIN(strlen(problem), 300)));
    g_hash_table_replace(sweeper->problems, g_strdup(label), g_strdup(text->str));
    sweeper->stirred = true;
}

void sweeper_read_controls(Sweeper *sweeper, int64_t as_of)
{
    g_autoptr(GMutexLocker) reading = g_mutex_locker_new(&sweeper->reading);
    if (sweeper->controls_read_at >= as_of)
        return;
    sweeper->controls_read_at = clock_now();
    g_autoptr(GError) error = NULL;
    SweepControls *controls = sweep_controls_read(sweeper->setup.journal, &error);
    if (controls == NULL) {
        log_warning("cannot read whether sweeps are paused or cancelled: %s", error->message);
        /* Threads that waited for this attempt need not each wait for one of their own. */
        sweeper->controls_read_at = clock_now();
        return;
    }
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sweeper->lock);
    sweep_controls_free(sweeper->controls);
    sweeper->controls = controls;
    bool paused = sweep_controls_paused(controls);
    bool switched = atomic_exchange(&sweeper->paused, paused) != paused;
    if (switched)
        log_info(paused ? "sweeps are paused, until `cachetail sweep resume`" : "sweeps resume");
    if (sweep_queue_cancel(sweeper->queue, controls) || switched)
        sweeper_announce(sweeper);
}

bool sweeper_find_units(const Sweeper *sweeper, const char *label, SlotSet *units)
{
    g_autoptr(Topology) topology = router_topology(sweeper->setup.router, NULL);
    int index = topology != NULL ? topology_find(topology, label) : TOPOLOGY_NO_NODE;
    if (index < 0)
        return false;
    *units = (SlotSet){0};
    if (sweeper->setup.config->redis.mode == REDIS_CLUSTER)
        topology_slots(topology, index, units);
    else
        slot_set_put(units, index, true);
    return true;
}

static bool is_idle(Sweeper *sweeper)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sweeper->lock);
    return sweep_queue_is_empty(sweeper->queue);
}

static gboolean has_left(void *label, G_GNUC_UNUSED void *runner, void *topology)
{
    return topology_find(topology, label) < 0;
}

/* Such a slot's keys may come back with its node, so a sweep cannot end without it. */
static bool awaits_unserved_slot(Sweeper *sweeper, const Topology *topology)
{
    if (sweeper->setup.config->redis.mode != REDIS_CLUSTER)
        return false;
    SlotSet unserved;
    topology_slots(topology, TOPOLOGY_NO_NODE, &unserved);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sweeper->lock);
    return memcmp(&unserved, &(SlotSet){0}, sizeof unserved) != 0 &&
           sweep_queue_needs_scan(sweeper->queue, &unserved);
}

static void rouse_runners(Sweeper *sweeper, GHashTable *runners)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Topology) topology = router_topology(sweeper->setup.router, &error);
    if (topology != NULL && awaits_unserved_slot(sweeper, topology))
        error_fail(&error, "no node serves some slots; see `redis-cli --cluster check`");
    sweeper_set_problem(sweeper, WHOLE_CACHE, error != NULL ? error->message : NULL);
    if (topology == NULL)
        return;
    g_hash_table_foreach_remove(runners, has_left, topology);
    for (size_t i = 0; i < topology_count(topology); i++) {
        const char *label = topology_node(topology, i)->label;
        SweepRunner *runner = g_hash_table_lookup(runners, label);
        if (runner != NULL)
            sweep_runner_wake(runner);
        else
            g_hash_table_insert(runners, g_strdup(label), sweep_runner_start(sweeper, label));
    }
}

static void supervise(Worker *worker, void *data)
{
    Sweeper *sweeper = data;
    g_autoptr(GHashTable) runners =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)sweep_runner_free);
    int64_t reported_at = 0;
    for (int64_t next = NEVER; worker_wait(worker, next);) {
        next = NEVER;
        if (is_idle(sweeper))
            continue;
        sweeper_read_controls(sweeper, clock_now() - TICK / 2);
        rouse_runners(sweeper, runners);
        if (clock_now() - reported_at >= SECOND && atomic_exchange(&sweeper->stirred, false)) {
            reported_at = clock_now();
            sweeper_announce(sweeper);
        }
        /* A stream of sweeps must not keep this thread busy, and its wake-ups end here unseen. */
        worker_sleep(worker, 10 * MILLISECOND);
        rouse_runners(sweeper, runners);
        next = clock_now() + TICK;
    }
}

Sweeper *sweeper_new(const SweeperSetup *setup)
{
    const RedisConfig *redis = &setup->config->redis;
    Sweeper *sweeper = g_new0(Sweeper, 1);
    sweeper->setup = *setup;
    g_mutex_init(&sweeper->reading);
    g_mutex_init(&sweeper->lock);
    sweeper->queue = sweep_queue_new(redis->mode == REDIS_CLUSTER    ? SLOT_COUNT
                                     : redis->mode == REDIS_SENTINEL ? 1
                                                                     : redis->nodes.count);
    sweeper->problems = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    sweeper->supervisor = worker_start("sweeper", supervise, sweeper);
    return sweeper;
}

void sweeper_free(Sweeper *sweeper)
{
    if (sweeper == NULL)
        return;
    worker_join(sweeper->supervisor);
    sweep_queue_free(sweeper->queue);
    sweep_controls_free(sweeper->controls);
    g_hash_table_unref(sweeper->problems);
    g_mutex_clear(&sweeper->reading);
    g_mutex_clear(&sweeper->lock);
    g_free(sweeper);
}

static void collapse(Sweeper *sweeper)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Pb__Record) shapes = sweep_shapes_read(sweeper->setup.journal, &error);
    g_autoptr(GPtrArray) broad = g_ptr_array_new_with_free_func((GDestroyNotify)sweep_target_unref);
    if (shapes == NULL)
        log_warning("cannot merge the many pending sweeps: %s", error->message);
    for (size_t i = 0; shapes != NULL && i < shapes->n_sweeps; i++) {
        Pb__Sweep sweep = *shapes->sweeps[i];
        sweep.reason = "too many narrower sweeps were pending";
        SweepTarget *target = sweep_target_new(&sweep, sweeper->setup.config, NULL);
        if (target != NULL)
            g_ptr_array_add(broad, target);
    }
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sweeper->lock);
    sweep_queue_collapse(sweeper->queue, broad);
}

static bool enqueue(Sweeper *sweeper, Pb__PendingSweep request, GError **error)
{
    g_autoptr(SweepTarget) target = sweep_target_new(request.sweep, sweeper->setup.config, error);
    if (target == NULL)
        return false;
    target->scanned = request.scanned;
    target->deleted = request.deleted;
    /* A cluster's node is the slots that it had. Other nodes are found anew: the list may change.
     */
    SlotSet units;
    if (sweeper->setup.config->redis.mode != REDIS_CLUSTER || request.slots.len != sizeof units) {
        bool known = request.node[0] != '\0' && sweeper_find_units(sweeper, request.node, &units);
        request.slots = (ProtobufCBinaryData){known ? sizeof units : 0, units.bits};
    }

    g_mutex_lock(&sweeper->lock);
    bool cancelled =
        sweeper->controls != NULL && sweep_controls_cancelled(sweeper->controls, &request);
    if (!cancelled)
        sweep_queue_add(sweeper->queue, target, &request);
    bool overflows = sweep_queue_overflows(sweeper->queue);
    g_mutex_unlock(&sweeper->lock);
    if (overflows)
        collapse(sweeper);
    sweeper_announce(sweeper);
    waker_wake(worker_waker(sweeper->supervisor));
    return true;
}

bool sweeper_add(Sweeper *sweeper, const Pb__Sweep *sweep, int64_t offset, SweepPass pass,
                 const char *node, GError **error)
{
    Pb__PendingSweep request = PB__PENDING_SWEEP__INIT;
    request.sweep = (Pb__Sweep *)sweep;
    if (node != NULL)
        request.node = (char *)node;
    request.settles = pass == SWEEP_SETTLE;
    request.settle_offset = request.last_offset = offset;
    return enqueue(sweeper, request, error);
}

void sweeper_restore(Sweeper *sweeper, const Pb__SweepSet *saved)
{
    if (saved == NULL)
        return;
    sweeper->paused = saved->paused;
    g_mutex_lock(&sweeper->lock);
    sweep_queue_skip_ids(sweeper->queue, saved->last_id);
    g_mutex_unlock(&sweeper->lock);
    for (size_t i = 0; i < saved->n_pending; i++) {
        g_autoptr(GError) error = NULL;
        if (saved->pending[i]->sweep != NULL && !enqueue(sweeper, *saved->pending[i], &error))
            log_error("a stored sweep of mapping \"%s\" cannot be run: %s; use `cachetail sweep "
                      "start` on that mapping",
                      saved->pending[i]->sweep->mapping, error->message);
    }
}

int64_t sweeper_lowest_offset(Sweeper *sweeper, const char *node)
{
    if (is_idle(sweeper))
        return NEVER;
    SlotSet units;
    bool known = node != NULL && sweeper_find_units(sweeper, node, &units);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sweeper->lock);
    return sweep_queue_lowest_offset(sweeper->queue, known ? &units : NULL);
}

Pb__SweepSet *sweeper_save(Sweeper *sweeper)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sweeper->lock);
    g_autoptr(GList) problems = g_hash_table_get_values(sweeper->problems);
    return sweep_queue_save(sweeper->queue, sweeper->paused, problems ? problems->data : NULL);
}
