/* The inside of the queue: sweep_queue.c adds, merges and saves its entries, and sweep_rounds.c
 * keeps count of the scans that they are owed. */
#pragma once

#include "cachetail/base/prefix_index.h"
#include "sweep_log.h"
#include "sweep_queue.h"

/* The sweeps of one shape that can end together. */
typedef struct {
    uint64_t scan;         /* the first that counts for them */
    int64_t settle_offset; /* the lowest, or NEVER */
} Debt;

/* A shape that comes again once its scan has begun goes into `later`. Were it to push `first` back
 * instead, a steady stream of it would hold the watermark and `wait` for ever. */
typedef struct {
    SweepTarget *target;
    char *node;     /* or NULL */
    SlotSet *units; /* NULL: all */
    uint64_t id;
    int64_t since;
    int64_t last_offset;
    size_t size;
    Debt first;
    Debt later; /* with the same scan as `first` if there is none */
    bool doomed;
} Entry;

struct SweepQueue {
    GPtrArray *entries;     /* oldest first */
    GHashTable *by_shape;   /* the same, by sweep and node */
    PrefixIndex *unstarted; /* some of those that wait for the next scan */
    size_t size;
    size_t slack; /* by how much the limits are stretched, since collapsing did not help */
    uint64_t last_id;
    uint64_t next_scan;
    unsigned unit_count;
    uint64_t *scanned; /* for each unit, its latest whole scan */
    SweepLog log;
};

static inline int64_t entry_lowest_offset(const Entry *entry)
{
    return MIN(entry->first.settle_offset, entry->later.settle_offset);
}

/* Logs `how` the entry has ended, and dooms it. */
void sweep_queue_end(SweepQueue *queue, Entry *entry, const char *how);

/* Frees the doomed, and brings the index up to date. */
void sweep_queue_tidy(SweepQueue *queue);
