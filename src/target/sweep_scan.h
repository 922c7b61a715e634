/* One scan of one node, for any number of sweeps. */
#pragma once

#include "cachetail/redis/cluster.h"
#include "cachetail/redis/invalidate.h"
#include "sweep_target.h"

/* What a scan asks of the thread that runs it. Where one returns false, the scan is given up. */
typedef struct {
    /* Waits until `count` more keys may go, which may be 0. */
    bool (*proceed)(void *data, size_t count);
    /* After a failure: waits, and reconnects. False if it is no longer the same server. */
    bool (*recover)(void *data, const char *problem);
    /* As SweeperSetup's, but false only means "offer it again". */
    bool (*refused)(void *data, const char *mapping, const Invalidation *item);
    /* The scan will go on, but does not count for this target. */
    void (*failed)(void *data, const SweepTarget *target, const char *problem);
    void *data;
} SweepHooks;

typedef struct {
    RedisConnection *connection;
    Invalidator *invalidator;      /* on that connection */
    const ClusterHolding *holding; /* read before the scan was numbered; NULL if not a cluster */
    GPtrArray *targets;
    size_t batch; /* the most keys to delete at once */
    SweepHooks hooks;

    /* Results */
    SlotSet whole; /* on a cluster, the slots of which it saw every key */
    int64_t busy;  /* how long it waited for SCAN and HSCAN */
} SweepScan;

/* False if it was given up. */
bool sweep_scan_run(SweepScan *scan);
