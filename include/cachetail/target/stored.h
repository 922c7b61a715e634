/* What the apply role and the commands store for each other, as values: see schemas/progress.proto
 * and schemas/sweep.proto. No I/O. */
#pragma once

#include "cachetail/journal/batch.h"
#include "cachetail/mapping/fingerprint.h"
#include "cachetail/redis/topology.h"

#include "progress.pb-c.h"

/* ---- Progress ---- */

/* Its name in the journal's state. The caller frees it. */
char *progress_name(unsigned partition);

/* NULL for NULL. One that cannot be read, or that is another journal's, comes back with nothing in
 * it but `journal`. */
Pb__Progress *progress_unpack(GBytes *value, const char *journal_id);
void progress_free(Pb__Progress *progress);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pb__Progress, progress_free)

/* The first offset whose first pass is not over. */
static inline int64_t progress_delivered(const Pb__Progress *progress)
{
    return MAX(progress->delivered, progress->settled);
}

/* The first offset that has not had its late passes. */
static inline int64_t progress_late(const Pb__Progress *progress)
{
    return progress->settled - progress->late_behind;
}

/* The key of the partition's watermark on a Redis node. The caller frees it. */
char *progress_watermark_key(const Config *config, unsigned partition, const Topology *topology,
                             size_t node);

/* A node that may hide shards also has copies of that key, in slots that are evenly spread and rise
 * with their numbers. The caller frees it. */
#define WATERMARK_COPIES 32
char *progress_watermark_copy_key(const char *key, unsigned copy);

/* ---- The proof of freshness ---- */

#define FRESHNESS_NAME "freshness"
/* A proof that is older than this, past the first delay, has lapsed for `status` and the log. */
#define FRESHNESS_PATIENCE (30 * SECOND)

void freshness_stored_free(Pb__Freshness *stored);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pb__Freshness, freshness_stored_free)

/* NULL unless `stored`, which may be NULL, has the mapping as it is defined here. */
const Pb__MappingFreshness *freshness_find(const Pb__Freshness *stored, const Mapping *mapping);

/* For people: why the mapping's proof is no newer. */
const char *freshness_reason(const Pb__Freshness *stored, const Pb__MappingFreshness *mapping);

/* ---- The operator's controls over sweeps ---- */

#define SWEEP_CONTROLS_PREFIX "sweeps/"
/* Sweeps are paused while there is a value under this name. */
#define SWEEPS_PAUSED_NAME SWEEP_CONTROLS_PREFIX "paused"
/* Followed by a mapping's name, or by nothing for all. It holds a pb.SweepCancellation. */
#define SWEEPS_CANCELLED_PREFIX SWEEP_CONTROLS_PREFIX "cancelled/"

/* For the values of the journal's state: from a name to its GBytes, and it owns both. */
GHashTable *state_values_new(void);

/* In both, `controls` has the values whose names start with SWEEP_CONTROLS_PREFIX. */
static inline bool sweep_controls_paused(GHashTable *controls)
{
    return g_hash_table_contains(controls, SWEEPS_PAUSED_NAME);
}

/* Looks at the sweep's mapping and last offset. */
bool sweep_controls_cancelled(GHashTable *controls, const char *journal_id,
                              const Pb__PendingSweep *sweep);

/* The record under SHAPES_NAME among such values (or NULL), or NULL if there is none that can be
 * read. */
Pb__Record *shapes_unpack(GHashTable *values);

/* Why someone other than the tail calls for sweeps. */
typedef struct {
    Pb__Sweep__Cause cause;
    const char *reason;
    Pb__Recovery *recovery; /* or NULL */
    int64_t wall;
    const char *former_ring; /* as in pb.Sweep, or NULL */
} SweepOrder;

/* The records that put these sweeps into partition 0: at least one. */
PackedRecords *sweeps_pack(Pb__Sweep *const *sweeps, size_t count, const SweepOrder *order);
