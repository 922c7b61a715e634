/* The sweeps that have not ended, and which scans they still need. No I/O but the log, and no lock.
 *
 * Keys lie in units: the slots of a cluster, or else the nodes by their index. Scans are numbered
 * as they begin. A sweep has ended once every unit has had a whole scan that began after it came,
 * on whichever node, so a slot that moves in between cannot slip through. */
#pragma once

#include "cachetail/redis/slot.h"
#include "cachetail/target/sweep_control.h"
#include "sweep_target.h"

typedef struct SweepQueue SweepQueue;

SweepQueue *sweep_queue_new(unsigned unit_count);
void sweep_queue_free(SweepQueue *queue);

bool sweep_queue_is_empty(const SweepQueue *queue);

/* Of `request` it reads the node, slots (the units, if not all), offsets, and if they are not 0 the
 * id and the time. */
void sweep_queue_add(SweepQueue *queue, SweepTarget *target, const Pb__PendingSweep *request);

/* Whether there are so many that sweep_queue_collapse() should be called. */
bool sweep_queue_overflows(const SweepQueue *queue);

/* Replaces the most numerous sweeps with those of `broad` (of SweepTarget) that cover them. */
void sweep_queue_collapse(SweepQueue *queue, GPtrArray *broad);

/* Returns whether it dropped any. */
bool sweep_queue_cancel(SweepQueue *queue, const SweepControls *controls);

bool sweep_queue_needs_scan(const SweepQueue *queue, const SlotSet *units);

/* Numbers a scan of these units, and returns what it must look for, as an array of SweepTarget. */
GPtrArray *sweep_queue_begin(SweepQueue *queue, const SlotSet *units, uint64_t *scan);

/* Says that the scan in progress does not count for this target. */
void sweep_queue_repeat(SweepQueue *queue, const SweepTarget *target);

/* `units` are those of which the scan saw every key. */
void sweep_queue_finish(SweepQueue *queue, const SlotSet *units, uint64_t scan);

/* Of the settle sweeps that these units (NULL: any) are still owed, or NEVER. */
int64_t sweep_queue_lowest_offset(const SweepQueue *queue, const SlotSet *units);

/* As sweeper_save(). `error` may be NULL. */
Pb__SweepSet *sweep_queue_save(const SweepQueue *queue, bool paused, const char *error);

/* Later ids will be higher. */
void sweep_queue_skip_ids(SweepQueue *queue, uint64_t last_id);
