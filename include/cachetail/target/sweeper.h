/* Runs sweeps, for the worker that holds partition 0, with a thread for each Redis node. Every
 * sweep gets a whole scan that began after it was added, and errors are retried for ever. Any
 * thread may call these functions. None waits for Redis; sweeper_add() reads the journal when
 * thousands of sweeps are pending, and sweeper_free() waits for a read that is in progress. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/redis/invalidate.h"
#include "cachetail/redis/router.h"

#include "sweep.pb-c.h"

typedef struct Sweeper Sweeper;

/* All of these must outlive the sweeper. */
typedef struct {
    const Config *config;
    Journal *journal; /* only read: the controls, and the mappings' shapes */
    Router *router;
    Waker *waker; /* woken whenever sweeper_version() rises */
    /* Takes a key that Redis refused, to make a dead letter of it, on the sweeper's threads and
     * with no lock held. The letter must be durable before the result of a later sweeper_save() or
     * sweeper_lowest_offset() is. False means "not now", and the key is offered again. */
    bool (*refused)(const char *mapping, const Invalidation *item, void *data);
    void *data;
} SweeperSetup;

Sweeper *sweeper_new(const SweeperSetup *setup);
void sweeper_free(Sweeper *sweeper);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sweeper, sweeper_free)

typedef enum {
    SWEEP_FIRST,
    SWEEP_SETTLE,
} SweepPass;

/* Copies the sweep. `offset` is its record's. `node` is a RedisNode's label, or NULL for all; a
 * label that is no longer known means all. False, with nothing added, if the sweep is malformed or
 * would match every key. */
bool sweeper_add(Sweeper *sweeper, const Pb__Sweep *sweep, int64_t offset, SweepPass pass,
                 const char *node, GError **error);

/* The lowest offset of a settle sweep that has not ended on this node (NULL: on every node), or
 * NEVER. A watermark may not pass it. Sweeps use connections of their own, so a server that takes a
 * node's place may lack one that has ended and yet have the latest watermark: when a node's run_id
 * changes, add the sweeps from its watermark onwards again. */
int64_t sweeper_lowest_offset(Sweeper *sweeper, const char *node);

/* Rises when what sweeper_save() gives is worth storing again: at once when a sweep is added or
 * ends or a control takes effect, and about once a second for counts and errors. */
uint64_t sweeper_version(Sweeper *sweeper);

/* The pending sweeps, in well under 1 MB. Store them together with the cursors that have passed
 * their records. Free the result with pb__sweep_set__free_unpacked(set, NULL). */
Pb__SweepSet *sweeper_save(Sweeper *sweeper);

/* Takes up what was saved, before the first sweeper_add(). Their scans begin anew. Accepts NULL. */
void sweeper_restore(Sweeper *sweeper, const Pb__SweepSet *saved);
