#include "cachetail/base/clock.h"
#include "sweep_entry.h"

/* The oldest of the latest scans of the units that are in both sets, where NULL is all. */
static uint64_t oldest_scan(const SweepQueue *queue, const SlotSet *a, const SlotSet *b)
{
    uint64_t oldest = UINT64_MAX;
    for (unsigned unit = 0; unit < queue->unit_count; unit++)
        if ((a == NULL || slot_set_has(a, unit)) && (b == NULL || slot_set_has(b, unit)))
            oldest = MIN(oldest, queue->scanned[unit]);
    return oldest;
}

/* for (Walk walk = walk_start(queue, units); walk_next(&walk);) visits every entry, along with the
 * scan that it has had on all of `units`. */
typedef struct {
    const SweepQueue *queue;
    const SlotSet *units;
    uint64_t common;
    unsigned next;
    Entry *entry;
    uint64_t had;
} Walk;

static Walk walk_start(const SweepQueue *queue, const SlotSet *units)
{
    return (Walk){.queue = queue, .units = units, .common = oldest_scan(queue, units, NULL)};
}

static bool walk_next(Walk *walk)
{
    if (walk->next == walk->queue->entries->len)
        return false;
    walk->entry = walk->queue->entries->pdata[walk->next++];
    const SlotSet *own = walk->entry->units;
    walk->had = own != NULL ? oldest_scan(walk->queue, walk->units, own) : walk->common;
    return true;
}

bool sweep_queue_needs_scan(const SweepQueue *queue, const SlotSet *units)
{
    for (Walk walk = walk_start(queue, units); walk_next(&walk);)
        if (walk.had < walk.entry->later.scan)
            return true;
    return false;
}

GPtrArray *sweep_queue_begin(SweepQueue *queue, const SlotSet *units, uint64_t *scan)
{
    GPtrArray *targets = g_ptr_array_new_with_free_func((GDestroyNotify)sweep_target_unref);
    for (Walk walk = walk_start(queue, units); walk_next(&walk);)
        if (walk.had < walk.entry->later.scan)
            g_ptr_array_add(targets, sweep_target_ref(walk.entry->target));
    *scan = queue->next_scan++;
    sweep_queue_tidy(queue);
    return targets;
}

void sweep_queue_repeat(SweepQueue *queue, const SweepTarget *target)
{
    for (unsigned i = 0; i < queue->entries->len; i++) {
        Entry *entry = queue->entries->pdata[i];
        if (entry->target == target) {
            entry->first = (Debt){queue->next_scan, entry_lowest_offset(entry)};
            entry->later = (Debt){queue->next_scan, NEVER};
        }
    }
}

void sweep_queue_finish(SweepQueue *queue, const SlotSet *units, uint64_t scan)
{
    for (unsigned unit = 0; unit < queue->unit_count; unit++)
        if (slot_set_has(units, unit))
            queue->scanned[unit] = MAX(queue->scanned[unit], scan);
    for (Walk walk = walk_start(queue, NULL); walk_next(&walk);) {
        Entry *entry = walk.entry;
        if (walk.had >= entry->later.scan) {
            sweep_queue_end(queue, entry, "has ended");
        } else if (walk.had >= entry->first.scan) {
            entry->first = entry->later;
            entry->later.settle_offset = NEVER;
        }
    }
    sweep_queue_tidy(queue);
}

int64_t sweep_queue_lowest_offset(const SweepQueue *queue, const SlotSet *units)
{
    int64_t lowest = NEVER;
    for (Walk walk = walk_start(queue, units); walk_next(&walk);) {
        if (walk.had < walk.entry->first.scan)
            lowest = MIN(lowest, walk.entry->first.settle_offset);
        if (walk.had < walk.entry->later.scan)
            lowest = MIN(lowest, walk.entry->later.settle_offset);
    }
    return lowest;
}
