#include "sweeps.h"

#include "actions.h"
#include "cachetail/mapping/sweep.h"
#include "scan.h"

/* How often counts and problems are saved. */
#define NEWS_INTERVAL SECOND

typedef struct Sweeps {
    ScanCommon common;
    GHashTable *controls;    /* as they were last read */
    int64_t controls_due_at; /* NEVER while they are being read */
    bool is_reading_shapes;
    uint64_t saved_version;
    int64_t news_at;
} Sweeps;

static void log_sweep(void *target, const PendingSweep *pending, const char *event)
{
    const Pb__Sweep *sweep = pending->keys->sweep;
    g_autofree char *keys = sweep_text(sweep);
    g_autofree char *text =
        g_strdup_printf("sweep %" PRIu64 " of mapping \"%s\" %s: %s%s%s (%s)", pending->id,
                        sweep->mapping, event, keys, pending->node != NULL ? " on " : "",
                        pending->node != NULL ? pending->node : "", sweep->reason);
    g_autofree char *topic =
        g_strdup_printf("sweeps of mapping \"%s\" (%s)", sweep->mapping, sweep->reason);
    actions_add(
        target,
        (TargetAction){.kind = TARGET_LOG, .level = LOG_LEVEL_INFO, .text = text, .topic = topic});
}

/* A cluster's node stands for the slots that it had when the sweep came. Other nodes are found
 * anew, since their list may have changed. */
static bool add_request(Target *target, Pb__PendingSweep request, GError **error)
{
    Sweeps *sweeps = target->sweeps;
    g_autoptr(KeyOwner) keys = key_owner_new(request.sweep, target->config->mappings, error);
    if (keys == NULL)
        return false;
    /* A node's keys may be named by sets on any other. */
    if (keys->members != NULL) {
        request.node = "";
        request.slots.len = 0;
    } else if (request.id == 0 || !nodes_keys_move(target) ||
               request.slots.len != sizeof(SlotSet)) {
        bool is_unknown = request.id != 0 && nodes_keys_move(target);
        int node = is_unknown ? TOPOLOGY_NO_NODE : nodes_find(target, request.node);
        request.slots = (ProtobufCBinaryData){node != TOPOLOGY_NO_NODE ? sizeof(SlotSet) : 0,
                                              nodes_at(target, node)->units.bits};
    }
    if (!sweep_controls_cancelled(sweeps->controls, target->journal_id, &request))
        sweep_queue_add(sweeps->common.queue, g_steal_pointer(&keys), &request);
    return true;
}

bool sweeps_add(Target *target, const Pb__Sweep *sweep, SweepOrigin origin, int node,
                GError **error)
{
    Pb__PendingSweep request = PB__PENDING_SWEEP__INIT;
    request.sweep = (Pb__Sweep *)sweep;
    request.node = nodes_at(target, node)->label;
    request.settles = origin.pass != PASS_FIRST;
    request.settle_offset = origin.offset;
    request.last_offset = origin.asked_offset;
    request.since = target->time.wall;
    return add_request(target, request, error);
}

void sweeps_count(Target *target, const Pb__Sweep *sweep, Pb__Sweep__Cause cause)
{
    actions_add(target, (TargetAction){.kind = TARGET_COUNT,
                                       .metric = METRIC_SWEEPS,
                                       .text = sweep->mapping,
                                       .amount = 1,
                                       .cause = cause});
}

static unsigned count_units(const Target *target)
{
    const RedisConfig *redis = &target->config->redis;
    if (nodes_keys_move(target))
        return SLOT_COUNT;
    return redis->mode == REDIS_SENTINEL ? 1 : redis->nodes.count;
}

void sweeps_start(Target *target, Partition *partition, const Pb__SweepSet *saved)
{
    g_assert(target->sweeps == NULL && partition->number == 0);
    const Pb__SweepSet none = PB__SWEEP_SET__INIT;
    saved = saved != NULL ? saved : &none;
    target->sweeps = g_new0(Sweeps, 1);
    target->sweeps->controls = state_values_new();
    target->sweeps->common =
        (ScanCommon){.partition = partition,
                     .queue = sweep_queue_new(count_units(target), target->config->most_sweeps,
                                              saved->last_id, log_sweep, target),
                     .is_paused = saved->paused};
    target->sweeps->common.last_checks = last_checks_read(saved);
    for (size_t i = 0; i < saved->n_pending; i++) {
        g_autoptr(GError) error = NULL;
        if (saved->pending[i]->sweep != NULL && !add_request(target, *saved->pending[i], &error))
            actions_log(target, LOG_LEVEL_ERROR,
                        "a stored sweep of mapping \"%s\" cannot be run: %s; use `cachetail sweep "
                        "start` on that mapping",
                        saved->pending[i]->sweep->mapping, error->message);
    }
}

void sweeps_stop(Target *target)
{
    Sweeps *sweeps = g_steal_pointer(&target->sweeps);
    for (size_t i = 0; i < nodes_count(target); i++)
        scans_abandon(target, nodes_at(target, (int)i));
    sweep_queue_free(sweeps->common.queue);
    g_hash_table_unref(sweeps->controls);
    g_hash_table_unref(sweeps->common.last_checks);
    g_free(sweeps);
}

/* ---- What is read from the journal ---- */

/* NULL if the partition that the job was for has been dropped. */
static Sweeps *take_back(Target *target, const Job *job)
{
    bool is_dropped = partition_is_dropped(job->owner);
    partition_unref(job->owner);
    return is_dropped ? NULL : target->sweeps;
}

/* If the controls cannot be read, the last ones hold. */
static void finish_reading_controls(Target *target, Job *job)
{
    g_autoptr(GHashTable) values = ((ReadStateJob *)job)->values;
    Sweeps *sweeps = take_back(target, job);
    if (sweeps == NULL)
        return;
    ScanCommon *common = &sweeps->common;
    common->knows_controls = true;
    sweeps->controls_due_at = target->time.now + BUSY_INTERVAL;
    if (job->error != NULL) {
        actions_log(target, LOG_LEVEL_WARNING,
                    "cannot read whether sweeps are paused or cancelled: %s", job->error);
        return;
    }
    g_hash_table_unref(sweeps->controls);
    sweeps->controls = g_steal_pointer(&values);
    if (common->is_paused != sweep_controls_paused(sweeps->controls)) {
        common->is_paused = !common->is_paused;
        common->partition->has_changed = true;
        actions_log(target, LOG_LEVEL_INFO, "%s",
                    common->is_paused ? "sweeps are paused, until `cachetail sweep resume`"
                                      : "sweeps resume");
    }
    sweep_queue_cancel(common->queue, sweeps->controls, target->journal_id);
}

static void finish_reading_shapes(Target *target, Job *job)
{
    g_autoptr(GHashTable) values = ((ReadStateJob *)job)->values;
    Sweeps *sweeps = take_back(target, job);
    if (sweeps == NULL)
        return;
    sweeps->is_reading_shapes = false;
    if (job->error != NULL)
        actions_log(target, LOG_LEVEL_WARNING, "cannot merge the many pending sweeps: %s",
                    job->error);
    g_autoptr(Pb__Record) shapes = shapes_unpack(values);
    g_autoptr(GPtrArray) broad = g_ptr_array_new_with_free_func((GDestroyNotify)key_owner_free);
    for (size_t i = 0; shapes != NULL && i < shapes->n_sweeps; i++) {
        Pb__Sweep sweep = *shapes->sweeps[i];
        sweep.reason = "too many narrower sweeps were pending";
        KeyOwner *keys = key_owner_new(&sweep, target->config->mappings, NULL);
        if (keys != NULL)
            g_ptr_array_add(broad, keys);
    }
    sweep_queue_merge(sweeps->common.queue, broad);
}

static void read_journal(Target *target, Sweeps *sweeps)
{
    ScanCommon *common = &sweeps->common;
    if (sweep_queue_overflows(common->queue) && !sweeps->is_reading_shapes) {
        sweeps->is_reading_shapes = true;
        actions_read_state(target, SHAPES_NAME, finish_reading_shapes,
                           partition_ref(common->partition));
    }
    if (sweep_queue_count(common->queue) == 0) {
        common->knows_controls = false;
    } else if (sweeps->controls_due_at != NEVER &&
               (!common->knows_controls || is_due(target, sweeps->controls_due_at))) {
        sweeps->controls_due_at = NEVER;
        actions_read_state(target, SWEEP_CONTROLS_PREFIX, finish_reading_controls,
                           partition_ref(common->partition));
    }
}

void sweeps_tend(Target *target)
{
    Sweeps *sweeps = target->sweeps;
    if (sweeps == NULL)
        return;
    ScanCommon *common = &sweeps->common;
    for (size_t i = 0; i < nodes_count(target); i++)
        scans_tend(target, common, nodes_at(target, (int)i));
    read_journal(target, sweeps);
    if (sweeps->saved_version != sweeps_version(target) ||
        (common->has_news && is_due(target, sweeps->news_at + NEWS_INTERVAL))) {
        sweeps->saved_version = sweeps_version(target);
        sweeps->news_at = target->time.now;
        common->has_news = false;
        common->partition->has_changed = true;
    }
}

/* ---- What others ask ---- */

/* On a cluster, another node's scan may yet delete here, if a slot is on its way. */
int64_t sweeps_lowest_offset(const Target *target, const Node *node)
{
    return sweep_queue_lowest_offset(target->sweeps->common.queue,
                                     nodes_keys_move(target) ? NULL : &node->units);
}

uint64_t sweeps_version(const Target *target)
{
    return sweep_queue_version(target->sweeps->common.queue);
}

int64_t sweeps_lowest_unsaved(const Target *target)
{
    return sweep_queue_lowest_unsaved(target->sweeps->common.queue);
}

static const char *find_problem(const Target *target, const ScanCommon *common)
{
    const Node *nowhere = nodes_at(target, TOPOLOGY_NO_NODE);
    if (nodes_topology(target) == NULL)
        return nowhere->error;
    /* Such a slot's keys may come back with its node, so a sweep cannot end without it. */
    if (sweep_queue_needs_scan(common->queue, &nowhere->units, NULL))
        return "no node serves some slots; see `redis-cli --cluster check`";
    const char *problem = NULL;
    for (size_t i = 0; problem == NULL && i < nodes_count(target); i++)
        problem = scans_problem(common, nodes_at(target, (int)i));
    return problem;
}

void sweeps_save(const Target *target, GString *progress)
{
    const ScanCommon *common = &target->sweeps->common;
    sweep_queue_save(common->queue, common->is_paused, find_problem(target, common), progress);
    last_checks_save(common->last_checks, progress);
}

void sweeps_measure(const Target *target, int64_t gauges[GAUGE_COUNT])
{
    if (target->sweeps == NULL)
        return;
    gauges[GAUGE_SWEEPS] = (int64_t)sweep_queue_count(target->sweeps->common.queue);
    gauges[GAUGE_OLDEST_SWEEP] = sweep_queue_oldest(target->sweeps->common.queue);
}
