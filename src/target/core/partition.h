/* How far a partition of the journal has come. */
#pragma once

#include "settle_gate.h"
#include "state.h"

typedef enum {
    PARTITION_LOADING,
    PARTITION_RUNNING,
    PARTITION_DROPPED, /* only work that outlasts our claim still refers to it */
} PartitionState;

/* A record that keeps its pass's offset from moving on. */
typedef struct {
    GList link;
    int64_t offset;
    int64_t time; /* of its commit, or 0 */
} UnfinishedRecord;

/* Values of `first_start` that are not the time of a start record. */
enum {
    FIRST_START_TO_COME = 0,
    FIRST_START_RULED_OUT = -1,
};

struct Partition {
    unsigned number;
    PartitionState state;
    int64_t next[PASS_REREAD];      /* the offset that each pass reads next */
    GQueue unfinished[PASS_REREAD]; /* of UnfinishedRecord, by offset */
    int64_t known_end;              /* the journal reaches at least this far */
    int64_t barrier_end;            /* after the last barrier that the settle pass has read */
    int64_t barrier_read_at;        /* when the first pass last read one */
    const Pb__Origin *origin;       /* NULL unless the target began within this partition */
    int64_t first_start;            /* as in pb.Progress */
    bool has_changed;               /* since its progress was last saved */

    int64_t taken_up_at;
    int64_t end_then;        /* of the journal */
    uint64_t backlog;        /* as in the last record that had one */
    int64_t backlog_read_at; /* its first record */
    GHashTable *merged;      /* from a record's offset to when its first pass began */
    uint64_t doubts;         /* how often those have been forgotten */

    bool has_saved; /* since it was taken up */
    char *source;   /* as in pb.Progress; NULL until it is known */

    /* For redis_replicas.c: packed progresses, or NULL. */
    GBytes *replicated;
    GBytes *set_aside;
    uint64_t set_aside_number;

    unsigned recoveries; /* that it has called for, and that are not yet in the journal */
    int64_t recovery_end;
    int64_t saved_recovery_end;

    /* How many ranges have been applied again, for a replica or as a late pass. None begins before
     * this owner has saved the count, so that no number is used twice. */
    bool is_saved;
    int64_t repayments_begun;
    int64_t repayments_ended;

    /* These six are gone once it is dropped, and the first five come when it begins to run. */
    SettleGate *gate;
    struct CatchUp *catch_ups; /* for each replica */
    struct LatePasses *late;
    struct Deferrals *deferrals;
    struct NodeWatermarks *watermarks;
    struct Saving *saving;
};

Partition *partition_new(unsigned number);
Partition *partition_ref(Partition *partition);
void partition_unref(Partition *partition);

static inline bool partition_is_dropped(const Partition *partition)
{
    return partition->state == PARTITION_DROPPED;
}

/* NULL unless it is ours and running. */
Partition *partition_find(const Target *target, unsigned number);

/* for (Partition *each = NULL; partition_next(target, &each);) visits those that are running. */
bool partition_next(const Target *target, Partition **partition);

/* Offsets must not fall. */
void partition_hold(Partition *partition, Pass pass, UnfinishedRecord *record);
void partition_release(Partition *partition, Pass pass, UnfinishedRecord *record);

/* The first offset whose pass is not over. */
int64_t partition_done(const Partition *partition, Pass pass);

static inline int64_t partition_settled(const Partition *partition)
{
    return partition_done(partition, PASS_SETTLE);
}

/* A first pass that begins when the settle pass is due counts as both, if Redis acknowledges all of
 * it. `doubts` is the partition's, as it was when that pass began. */
void partition_add_merged(Partition *partition, int64_t offset, int64_t began_at, uint64_t doubts);

/* When that pass began, or NEVER if the record needs a settle pass of its own. */
int64_t partition_take_merged(Partition *partition, int64_t offset);

/* No watermark stands for those deletes until the settle pass comes to them. So they are forgotten
 * whenever a node may have changed or lost some, and when a key is to be deleted again. */
void partition_doubt_merged(Partition *partition);

/* A tail that starts from now on has lost its checkpoint: it is not the first. */
void partition_rule_out_first_start(Partition *partition);
