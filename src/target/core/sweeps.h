/* The sweeps, which are the job of whoever holds partition 0. Every sweep gets a whole scan that
 * began after it was added.
 * Only sweeps_tend() and sweeps_measure() may be called without that partition. */
#pragma once

#include "partition.h"

#include "sweep.pb-c.h"

/* Takes up what was saved, which may be NULL. Their scans begin anew. */
void sweeps_start(Target *target, Partition *partition, const Pb__SweepSet *saved);
void sweeps_stop(Target *target);

typedef struct {
    Pass pass;
    int64_t offset;       /* of its record */
    int64_t asked_offset; /* the same, or that of the replay that asks for it again */
} SweepOrigin;

/* Copies the sweep. `node` is an index or TOPOLOGY_NO_NODE for all.
 * False, with nothing added, if the sweep is malformed or would match every key. */
bool sweeps_add(Target *target, const Pb__Sweep *sweep, SweepOrigin origin, int node,
                GError **error);

/* For the metrics. */
void sweeps_count(Target *target, const Pb__Sweep *sweep, Pb__Sweep__Cause cause);

void sweeps_tend(Target *target);

/* The lowest offset of a settle sweep that may yet delete on this node, or NEVER. */
int64_t sweeps_lowest_offset(const Target *target, const Node *node);

/* Rises when that may have changed. */
uint64_t sweeps_version(const Target *target);

/* The first offset whose record sweeps_save() relies on, or NEVER. */
int64_t sweeps_lowest_unsaved(const Target *target);

/* Adds `sweeps` to a packed pb.Progress. */
void sweeps_save(const Target *target, GString *progress);

void sweeps_measure(const Target *target, int64_t gauges[GAUGE_COUNT]);
