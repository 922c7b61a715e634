/* The sweeps that have not ended, and which scans they still need.
 *
 * Keys lie in units: the slots of a cluster, or else the nodes by their index. Scans are numbered
 * as they begin. A sweep has ended once every unit has had a whole scan that began after it came,
 * on whichever node, so a slot that moves in between cannot slip through. A scan counts only for
 * the mappings that it has looked for to its end. */
#pragma once

#include "cachetail/mapping/owner.h"
#include "cachetail/target/stored.h"

/* The requests for one shape that can end together. */
typedef struct {
    uint64_t scan;         /* the first that counts for them */
    int64_t settle_offset; /* the lowest, or NEVER */
} SweepRound;

/* How far the scans have come for one mapping. It lasts as long as the queue. */
typedef struct SweepLane SweepLane;

/* One sweep, or several that were merged. Scans keep references to it. */
typedef struct {
    KeyOwner *keys;
    SweepLane *lane;
    char *node;     /* a label, or NULL */
    SlotSet *units; /* NULL: all */
    uint64_t id;
    int64_t since;
    int64_t last_offset;
    size_t size;
    /* A shape that comes again once its scan has begun goes into `later`. Were it to push `first`
     * back instead, a steady stream of it would hold the watermark and `wait` for ever. */
    SweepRound first;
    SweepRound later; /* with the same scan as `first` if there is none */
    bool has_left;    /* it has ended, been cancelled or been merged: scans leave it out */
    /* Scans add to these. */
    uint64_t scanned;
    uint64_t deleted;
} PendingSweep;

/* The lowest offset of a settle pass that it stands for, or NEVER. */
int64_t pending_sweep_offset(const PendingSweep *sweep);

/* Is told that a sweep "begins", "has ended" and so on. */
typedef void SweepObserver(void *data, const PendingSweep *sweep, const char *event);

typedef struct SweepQueue SweepQueue;

/* It overflows past `limit` sweeps. Later ids will be higher than `last_id`. */
SweepQueue *sweep_queue_new(unsigned unit_count, size_t limit, uint64_t last_id,
                            SweepObserver *observer, void *data);
void sweep_queue_free(SweepQueue *queue);

size_t sweep_queue_count(const SweepQueue *queue);

/* When the oldest came, or 0. */
int64_t sweep_queue_oldest(const SweepQueue *queue);

/* Rises when a sweep comes, leaves or is repeated, and when a scan is finished. */
uint64_t sweep_queue_version(const SweepQueue *queue);

/* Takes `keys`. Of `request` it reads all but the sweep and the error. Its slots are the units, if
 * not all, and its id is 0 if it is new. */
void sweep_queue_add(SweepQueue *queue, KeyOwner *keys, const Pb__PendingSweep *request);

/* Whether there are so many that sweep_queue_merge() should be called. */
bool sweep_queue_overflows(const SweepQueue *queue);

/* Replaces the most numerous sweeps with those of `broad` that cover them. That is an array of
 * KeyOwner, in which it puts NULL for those that it takes. */
void sweep_queue_merge(SweepQueue *queue, GPtrArray *broad);

void sweep_queue_cancel(SweepQueue *queue, GHashTable *controls, const char *journal_id);

/* In both, `busy` is NULL or has the SweepLanes to leave out, as its keys. */
bool sweep_queue_needs_scan(const SweepQueue *queue, const SlotSet *units, GHashTable *busy);

/* Numbers a scan of these units, and returns the PendingSweeps that it must look for. */
GPtrArray *sweep_queue_begin_scan(SweepQueue *queue, const SlotSet *units, GHashTable *busy,
                                  uint64_t *scan);

/* The scans that have begun do not count for this sweep. */
void sweep_queue_repeat(SweepQueue *queue, PendingSweep *sweep);

/* `units` are those of which the scan saw every key, for the SweepLanes that are keys of `lanes`.
 */
void sweep_queue_end_scan(SweepQueue *queue, const SlotSet *units, GHashTable *lanes,
                          uint64_t scan);

/* Of the settle sweeps that have not ended on these units (NULL: on all), or NEVER. */
int64_t sweep_queue_lowest_offset(const SweepQueue *queue, const SlotSet *units);

/* The same, of those that are too many to be saved. */
int64_t sweep_queue_lowest_unsaved(const SweepQueue *queue);

/* Adds `sweeps` to a packed pb.Progress: the oldest, and deferrals for the rest. `error` may be
 * NULL. */
void sweep_queue_save(const SweepQueue *queue, bool paused, const char *error, GString *progress);
