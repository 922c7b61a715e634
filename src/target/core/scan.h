/* Scans each node for all the sweeps that it needs, a job at a time. Errors are retried for ever.
 */
#pragma once

#include "cachetail/target/last_checks.h"
#include "nodes.h"
#include "partition.h"
#include "sweep_queue.h"

/* What the scans of all nodes have in common. It lives as long as `partition` runs. */
typedef struct {
    Partition *partition; /* 0 */
    SweepQueue *queue;
    GHashTable *last_checks;
    bool is_paused;
    /* The operator's controls are read only while there are sweeps. No scan begins before that, so
     * that a pause or a cancellation spares even its first key. */
    bool knows_controls;
    int64_t pace;  /* for pace_reserve(): all nodes draw on the one sweep_rate */
    bool has_news; /* counts or problems have changed */
} ScanCommon;

/* Begins a scan of the node if it needs one, or takes the next step. */
void scans_tend(Target *target, ScanCommon *common, Node *node);

/* For a node that is retired, and for all when partition 0 is dropped. */
void scans_abandon(Target *target, Node *node);

/* What holds up the node's scans, or NULL. */
const char *scans_problem(const ScanCommon *common, const Node *node);
