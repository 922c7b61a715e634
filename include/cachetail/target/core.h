/* The target's protocol: from the journal to Redis. It is a state machine with no clock, thread,
 * socket or lock: events and the time go in, and actions come out. docs/internals/ has its reasons.
 *
 * Its caller repeats this, and carries out all actions after each call that is given the time:
 *
 *   1. target_handle() for each event that has come, but for records
 *   2. target_advance()
 *   3. for each cursor, a few times while target_wants_record(): read it, and target_handle()
 *   4. unless step 3 read anything: sleep until the time from step 2, or until there is news
 */
#pragma once

#include "cachetail/base/clock.h"
#include "cachetail/base/log_level.h"
#include "cachetail/base/metric_id.h"
#include "cachetail/binlog/visibility.h"
#include "cachetail/target/jobs.h"

/* `config` must outlive it. The seed decides the jitter of its retries. */
Target *target_new(const Config *config, const char *journal_id, unsigned partitions,
                   uint32_t seed);

/* It must have stopped. */
void target_free(Target *target);

/* ---- Events ---- */

typedef enum {
    TARGET_CLAIM,    /* this process now holds, or no longer holds, a partition; may be repeated */
    TARGET_TOPOLOGY, /* the first, or a new one; or why there is none yet */
    TARGET_VIEW,     /* a poll of MySQL has ended */
    TARGET_RECORD,   /* a cursor has read one; the time must be from after that */
    TARGET_GAP,      /* a cursor found records lost, and goes on at `offset`, which may be lower */
    TARGET_JOB,      /* is handed back */
    TARGET_EARLY,    /* .read.record is yet to be appended, and may have an early pass */
    /* Saves the progress, gives up every partition, and closes every node. From then on it only
     * takes back its jobs, until target_has_stopped(). */
    TARGET_STOP,
} TargetEventKind;

typedef struct {
    TargetEventKind kind;
    union {
        struct {
            unsigned partition;
            bool is_held;
        } claim;
        struct {
            Topology *topology; /* borrowed, or NULL */
            const char *error;
        } redis;
        struct {
            size_t server;
            ServerView *view; /* taken; NULL if the poll failed */
        } poll;
        struct {
            Pass cursor; /* each pass has its own */
            unsigned partition;
            int64_t offset;
            Bytes record; /* borrowed */
        } read;
        Job *job;
    };
} TargetEvent;

void target_handle(Target *target, Instant time, const TargetEvent *event);

/* Does what is due. Returns when to call it again if nothing happens, or NEVER. */
int64_t target_advance(Target *target, Instant time);

bool target_holds(const Target *target, unsigned partition);
bool target_wants_record(const Target *target, Pass cursor);

/* Whether a TARGET_EARLY would be taken now. Otherwise it is ignored. */
bool target_wants_early(const Target *target);

/* After TARGET_STOP: whether every job has come back. */
bool target_has_stopped(const Target *target);

/* ---- Actions ---- */

typedef enum {
    TARGET_RUN_JOB,    /* on `node_id`, if it is a node's */
    TARGET_OPEN_NODE,  /* `node_id` is new, and stands for a connection to `endpoint` */
    TARGET_CLOSE_NODE, /* its jobs must all come back, done or not */
    TARGET_FIND_NODES, /* look at the topology again soon */
    TARGET_POLL,
    TARGET_SEEK,   /* the cursor reads `partition` from `offset` on */
    TARGET_UNSEEK, /* and no longer */
    TARGET_LOG,    /* `text`, and as log_on() does if it has a `topic` */
    TARGET_COUNT,  /* adds `amount` to `metric`, for the mapping that is named `text` */
} TargetActionKind;

typedef struct {
    TargetActionKind kind;
    Job *job;
    unsigned node_id;
    const Endpoint *endpoint;
    Poll poll;
    Pass cursor;
    unsigned partition;
    int64_t offset;
    const char *text;
    LogLevel level;
    const char *topic;
    Metric metric;
    int64_t amount;
    Pb__Sweep__Cause cause; /* for METRIC_SWEEPS */
} TargetAction;

/* The next action, or NULL. It lasts until the next call into the target; its job, until that is
 * handed back. */
const TargetAction *target_next_action(Target *target);

/* The node that has this index in the last topology, as in TARGET_OPEN_NODE. */
unsigned target_node_id(const Target *target, size_t index);

/* For the metrics. Times are by the wall clock, and 0 where nothing waits. */
typedef enum {
    GAUGE_FIRST_LAG, /* these two are the oldest commit that waits for the pass */
    GAUGE_SETTLE_LAG,
    GAUGE_OLDEST_SWEEP,
    GAUGE_SWEEPS,
    GAUGE_LETTERS,
    GAUGE_NODES_DOWN,
    GAUGE_REPLICAS_BEHIND,
    GAUGE_INDEX_BYTES,
    GAUGE_UNINDEXED,
    GAUGE_COUNT,
} TargetGauge;

/* `gauges` starts zeroed. */
void target_measure(const Target *target, int64_t gauges[GAUGE_COUNT]);
