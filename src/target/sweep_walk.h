/* The inside of a scan: lists the names on one server, page by page, and deletes those that fit. */
#pragma once

#include "cachetail/base/prefix_index.h"
#include "sweep_scan.h"

typedef struct {
    SweepScan *job;
    PrefixIndex *index; /* of the targets that need a SCAN */
    GString *pattern;   /* for them all; empty if there are none */
    bool any_guards;

    /* Where keys are listed: the node itself, or one that a slot of its is leaving for. They are
     * always deleted through the node itself, which redirects. */
    RedisConnection *source;
    const SlotSet *slots; /* the only ones to look at, or NULL */
    SlotSet eluded;       /* slots with a key that was not where the scan looked */

    GArray *items;     /* of Invalidation, which point into a reply or a shape */
    GPtrArray *owners; /* for each, its target, or NULL for a guard */
} SweepWalk;

/* Through all of `source`. Both return false if the scan is given up. */
bool sweep_walk_source(SweepWalk *walk);
bool sweep_walk_recover(SweepWalk *walk, const char *problem);
