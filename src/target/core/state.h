/* The target's core, part by part. Each part keeps its state to its own file, and calls only those
 * that are listed after it.
 *
 * target.c       takes events, and gives each part its turn
 * ownership.c    takes partitions up, saves their progress, and drops them
 * passes.c       reads records for the first pass, the settle pass and rereads
 * replays.c      replays dead letters
 * searches.c     turns changes into exact deletes, by the indexes
 * indexes.c      keeps those whole; key_index.c holds one
 * sets.c         turns sets into deletes of the keys that they name
 * refreshes.c    has keys refreshed, and deletes those that were not
 * deletes.c      sends keys to their nodes, retries, and gives up
 * probes.c       checks and advances the watermarks; watermark.c judges what it finds
 * redis_replicas.c  how far the replicas of the Redis nodes have come
 * replicas.c     applies records again for MySQL replicas that were left out
 * late_passes.c  applies them again after each further delay of `settle`
 * sweeps.c       keeps the pending sweeps, in sweep_queue.c, and obeys the operator
 * scan.c         scans one node for them; sweep_finder.c says which a key may be for
 * row_checks.c   asks MySQL about the keys that a cascade's sweep has found
 * deferrals.c    the ranges of the journal that wait for an index, or have large sets
 * recoveries.c   calls for a sweep where records or deletes are lost
 * rereads.c      the ranges of the journal that are to be read again
 * record_pass.c  one pass over one record
 * dead_letters.c makes and clears dead letters
 * nodes.c        the Redis nodes and their health
 * work.c         counts what is unfinished
 * partition.c    how far each partition has come; settle_gate.c says how far it may
 * actions.c      what the core asks its caller to do */
#pragma once

#include "cachetail/target/core.h"

#include <inttypes.h>

/* Under traffic, watermarks and progress are written this often. */
#define BUSY_INTERVAL (250 * MILLISECOND)
/* Without it, they are still checked this often. */
#define IDLE_INTERVAL (3 * SECOND)
/* The bytes of records that may wait for one node in one pass, and for their dead letters. */
#define QUEUE_LIMIT (1 << 20)

/* How long a node with a full queue may be silent before the passes go on without it. */
#define STALL (300 * MILLISECOND)

typedef struct Partition Partition;

struct Target {
    const Config *config;
    char *journal_id;
    GRand *random;
    Instant time;
    int64_t wake_at;
    bool is_stopping;
    unsigned partition_count;
    Partition **partitions; /* NULL where it is not ours */
    Visibility *visibility;
    GPtrArray *filings; /* of every template */
    GQueue finished_work;
    uint64_t progresses_set_aside; /* by redis_replicas.c */

    struct TargetActions *actions;
    struct Nodes *nodes;
    struct DeadLetters *letters;
    struct Rereads *rereads;
    GPtrArray *recoveries;
    struct Sweeps *sweeps; /* while partition 0 is running */
    bool *left_out;        /* replicas.c: for each MySQL replica */
    bool *logged_as_left_out;
    struct Indexes *indexes;
    struct Sets *sets;
    struct Refreshes *refreshes;
    struct Replays *replays;
    struct RecordPass *unripe; /* passes.c: read for the settle pass, and waiting for its gate */
};

static inline void wake_at(Target *target, int64_t time)
{
    target->wake_at = MIN(target->wake_at, time);
}

/* Whether `time` has come. If not, the core will be called when it does. */
static inline bool is_due(Target *target, int64_t time)
{
    if (target->time.now < time)
        wake_at(target, time);
    return target->time.now >= time;
}

static inline void replace_text(char **text, const char *value)
{
    char *copy = g_strdup(value);
    g_free(*text);
    *text = copy;
}
