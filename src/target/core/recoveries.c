#include "recoveries.h"

#include "actions.h"
#include "cachetail/target/stored.h"

/* The partitions find the same trouble at much the same time, and then share one sweep. */
#define GATHERING (100 * MILLISECOND)
#define SHAPES_RETRY (500 * MILLISECOND)

typedef struct {
    NodeScope scope;
    char *reason;
    char *former_ring;     /* or NULL */
    GPtrArray *partitions; /* each as often as it has called for this */
    int64_t due_at;        /* NEVER while it has a job out */
} Recovery;

static void recovery_free(void *data)
{
    Recovery *recovery = data;
    g_ptr_array_unref(recovery->partitions);
    g_free(recovery->scope.label);
    g_free(recovery->reason);
    g_free(recovery->former_ring);
    g_free(recovery);
}

void recoveries_start(Target *target)
{
    target->recoveries = g_ptr_array_new_with_free_func(recovery_free);
}

void recoveries_free(Target *target)
{
    g_ptr_array_unref(target->recoveries);
}

static Recovery *find_or_add(Target *target, NodeScope scope, const char *reason,
                             const char *former_ring)
{
    GPtrArray *list = target->recoveries;
    for (size_t i = 0; i < list->len; i++) {
        Recovery *other = list->pdata[i];
        if (other->due_at != NEVER && other->scope.routing == scope.routing &&
            g_str_equal(other->scope.label, scope.label) &&
            g_strcmp0(other->former_ring, former_ring) == 0)
            return other;
    }
    Recovery *recovery = g_new(Recovery, 1);
    *recovery =
        (Recovery){.scope = {g_strdup(scope.label), scope.routing},
                   .reason = g_strdup(reason),
                   .former_ring = g_strdup(former_ring),
                   .partitions = g_ptr_array_new_with_free_func((GDestroyNotify)partition_unref),
                   .due_at = target->time.now + GATHERING};
    g_ptr_array_add(list, recovery);
    return recovery;
}

void recoveries_add(Target *target, Partition *partition, NodeScope scope, const char *reason)
{
    bool is_narrow = nodes_find_scope(target, scope) != TOPOLOGY_NO_NODE;
    if (!is_narrow)
        scope = (NodeScope){.label = ""};
    actions_log(target, LOG_LEVEL_WARNING, "sweeping every mapping%s%s: %s",
                is_narrow ? " on " : "", scope.label, reason);
    g_ptr_array_add(find_or_add(target, scope, reason, NULL)->partitions, partition_ref(partition));
    partition->recoveries++;
}

void recoveries_follow_ring(Target *target, Partition *partition, const char *former)
{
    g_autofree char *now = topology_describe_ring(&target->config->redis);
    g_autofree char *before = topology_relabel_ring(former, &target->config->redis);
    if (former[0] == '\0' || g_str_equal(before, now))
        return;
    const char *reason = "the ring has changed";
    actions_log(target, LOG_LEVEL_WARNING, "sweeping each node of the keys that were another's: %s",
                reason);
    Recovery *recovery = find_or_add(target, (NodeScope){.label = ""}, reason, before);
    g_ptr_array_add(recovery->partitions, partition_ref(partition));
    partition->recoveries++;
}

static void finish_append(Target *target, Job *job)
{
    Recovery *recovery = job->owner;
    g_autoptr(PackedRecords) records = ((AppendJob *)job)->records;
    if (job->error != NULL) {
        recovery->due_at = actions_journal_failed(target, job);
        return;
    }
    for (size_t i = 0; i < recovery->partitions->len; i++) {
        Partition *partition = recovery->partitions->pdata[i];
        partition->recoveries--;
        partition->recovery_end = records->entries[records->count - 1].offset + 1;
        partition->has_changed = true;
    }
    g_ptr_array_remove(target->recoveries, recovery);
}

static void append(Target *target, Recovery *recovery, const Pb__Record *shapes)
{
    Pb__Recovery message = PB__RECOVERY__INIT;
    message.node = recovery->scope.label;
    message.routing = recovery->scope.routing;
    SweepOrder order = {PB__SWEEP__CAUSE__RECOVERY, recovery->reason, &message, target->time.wall,
                        recovery->former_ring};
    AppendJob *job = job_new(sizeof *job, JOB_APPEND, finish_append, recovery);
    job->records = sweeps_pack(shapes->sweeps, shapes->n_sweeps, &order);
    actions_run(target, &job->job);
}

static void finish_reading_shapes(Target *target, Job *job)
{
    Recovery *recovery = job->owner;
    g_autoptr(GHashTable) values = ((ReadStateJob *)job)->values;
    g_autoptr(Pb__Record) shapes = shapes_unpack(values);
    if (job->error != NULL) {
        recovery->due_at = actions_journal_failed(target, job);
    } else if (shapes == NULL) {
        actions_log(target, LOG_LEVEL_WARNING,
                    "a sweep is waiting for the tail to say what the mappings' keys look like");
        recovery->due_at = target->time.now + SHAPES_RETRY;
    } else if (!target->is_stopping) {
        append(target, recovery, shapes);
    }
}

void recoveries_tend(Target *target)
{
    const GPtrArray *list = target->recoveries;
    for (size_t i = 0; i < list->len; i++) {
        Recovery *recovery = list->pdata[i];
        if (!is_due(target, recovery->due_at))
            continue;
        recovery->due_at = NEVER;
        actions_read_state(target, SHAPES_NAME, finish_reading_shapes, recovery);
    }
}
