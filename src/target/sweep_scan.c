/* Plans a scan, and on a cluster finds out which slots it counts for. */
#include "cachetail/mapping/glob.h"
#include "sweep_walk.h"

static void plan(SweepWalk *walk)
{
    const SweepTarget *last = NULL;
    size_t count = 0;
    Bytes common = {0};
    for (unsigned i = 0; i < walk->job->targets->len; i++) {
        SweepTarget *target = walk->job->targets->pdata[i];
        if (shape_is_exact(target->key))
            continue;
        Bytes prefix = shape_prefix(target->key);
        prefix_index_add(walk->index, prefix, target);
        walk->any_guards |= target->field == NULL;
        size_t shared = count++ == 0 ? prefix.len : 0;
        while (shared < MIN(common.len, prefix.len) && common.data[shared] == prefix.data[shared])
            shared++;
        common = bytes_of(prefix.data, shared);
        last = target;
    }
    if (count == 1) {
        bytes_append(walk->pattern, shape_glob(last->key));
    } else if (count > 1) {
        glob_append_escaped(walk->pattern, common);
        g_string_append_c(walk->pattern, '*');
    }
}

/* A migration may stay open for days. Its keys move only one way, so a scan of the source and then
 * one of the target see them all. Leaves in `stalled` the slots for which that was done. */
static bool follow_stalled_slots(SweepWalk *walk, SlotSet *stalled)
{
    g_autoptr(RedisConnection) importer = redis_connection_beside(walk->job->connection);
    uint64_t swept_session = 0;
    walk->source = importer;
    walk->slots = stalled;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (!slot_set_has(stalled, slot))
            continue;
        if (!cluster_connect_importer(walk->job->connection, slot, importer, NULL)) {
            slot_set_put(stalled, slot, false);
        } else if (redis_session(importer) != swept_session) {
            swept_session = redis_session(importer);
            if (!sweep_walk_source(walk))
                return false;
        }
    }
    return true;
}

static bool read_holding(SweepWalk *walk, ClusterHolding *holding)
{
    walk->source = walk->job->connection;
    for (;;) {
        g_autoptr(GError) error = NULL;
        if (cluster_holding(walk->source, holding, &error))
            return true;
        if (!sweep_walk_recover(walk, error->message))
            return false;
    }
}

/* Finds the slots whose keys were all here, or followed, for the whole scan. */
static bool find_whole_slots(SweepWalk *walk)
{
    const ClusterHolding *before = walk->job->holding;
    ClusterHolding after;
    if (!read_holding(walk, &after))
        return false;
    SlotSet stalled;
    for (size_t i = 0; i < sizeof stalled.bits; i++) {
        stalled.bits[i] = before->leaving.bits[i] & after.leaving.bits[i];
        walk->eluded.bits[i] &= ~stalled.bits[i];
    }
    if (!follow_stalled_slots(walk, &stalled) || !read_holding(walk, &after))
        return false;
    /* With a new epoch, any slot may have left and come back. */
    for (size_t i = 0; after.epoch == before->epoch && i < sizeof stalled.bits; i++) {
        unsigned unsure = (before->leaving.bits[i] | after.leaving.bits[i]) & ~stalled.bits[i];
        walk->job->whole.bits[i] =
            before->owned.bits[i] & after.owned.bits[i] & ~unsure & ~walk->eluded.bits[i];
    }
    return true;
}

bool sweep_scan_run(SweepScan *scan)
{
    g_autoptr(PrefixIndex) index = prefix_index_new();
    g_autoptr(GString) pattern = g_string_new(NULL);
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(Invalidation));
    g_autoptr(GPtrArray) owners = g_ptr_array_new();
    SweepWalk walk = {.job = scan,
                      .index = index,
                      .pattern = pattern,
                      .source = scan->connection,
                      .slots = scan->holding != NULL ? &scan->holding->owned : NULL,
                      .items = items,
                      .owners = owners};
    plan(&walk);
    return sweep_walk_source(&walk) && (scan->holding == NULL || find_whole_slots(&walk));
}
