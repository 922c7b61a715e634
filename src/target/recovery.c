/* A recovery sweep is appended to partition 0 like any other, which makes it durable, paced and
 * visible whichever process calls for it. */
#include "engine.h"

/* The partitions find the same trouble at much the same time, and then share one sweep. */
#define GATHER (100 * MILLISECOND)

typedef struct {
    Errand errand;
    GPtrArray *partitions;
    int64_t due;
    bool is_sent;
} Recovery;

void recovery_request(Partition *partition, const char *node, const char *reason)
{
    Engine *engine = partition->engine;
    node = node != NULL ? node : "";
    log_warning("sweeping every mapping%s%s: %s", node[0] != '\0' ? " on " : "", node, reason);
    Recovery *recovery = NULL;
    for (GList *link = engine->recoveries.head; link != NULL; link = link->next) {
        Recovery *other = link->data;
        if (!other->is_sent && g_str_equal(other->errand.sweep.node, node))
            recovery = other;
    }
    if (recovery == NULL) {
        recovery = g_new(Recovery, 1);
        *recovery = (Recovery){
            .errand = {.kind = ERRAND_SWEEP,
                       .owner = recovery,
                       .sweep = {.node = g_strdup(node), .reason = g_strdup(reason)}},
            .partitions = g_ptr_array_new_with_free_func((GDestroyNotify)partition_unref),
            .due = engine->now + GATHER};
        g_queue_push_tail(&engine->recoveries, recovery);
    }
    g_ptr_array_add(recovery->partitions, partition_ref(partition));
    partition->recoveries++;
    engine_wake_at(engine, recovery->due);
}

void recoveries_tend(Engine *engine)
{
    for (GList *link = engine->recoveries.head; link != NULL; link = link->next) {
        Recovery *recovery = link->data;
        if (!recovery->is_sent && engine_is_due(engine, recovery->due)) {
            recovery->is_sent = true;
            clerk_submit(engine->clerk, &recovery->errand);
        }
    }
}

static void recovery_free(void *data)
{
    Recovery *recovery = data;
    g_ptr_array_unref(recovery->partitions);
    g_free(recovery->errand.sweep.node);
    g_free(recovery->errand.sweep.reason);
    g_free(recovery);
}

void recovery_take_errand(Engine *engine, Errand *errand)
{
    Recovery *recovery = errand->owner;
    if (errand->sweep.end == 0) {
        log_warning("a sweep is waiting for the tail to say what the mappings' keys look like");
        recovery->is_sent = false;
        recovery->due = engine->now + 2 * TICK;
        return;
    }
    for (size_t i = 0; i < recovery->partitions->len; i++) {
        Partition *partition = recovery->partitions->pdata[i];
        partition->recoveries--;
        partition->recovery_end = errand->sweep.end;
        partition->changed = true;
    }
    g_queue_remove(&engine->recoveries, recovery);
    recovery_free(recovery);
}

void recoveries_abandon(Engine *engine)
{
    g_queue_clear_full(&engine->recoveries, recovery_free);
}
