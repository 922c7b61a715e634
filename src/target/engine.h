/* What the files of the apply thread share. That one thread decides everything and never waits for
 * a server: lanes talk to Redis, the clerk and the replayer to the journal.
 *
 * passes.c    reads the two cursors, and makes a Delivery of each record
 * redo.c      reads ranges again, on a third cursor
 * debt.c      settles again what replicas are owed
 * parcel.c    cuts a Delivery into a Parcel for each node; retries, and gives up
 * refresh.c   takes the keys that are to be refreshed out of their parcels
 * node.c      follows the topology and each node's health
 * delivery.c  follows a Delivery until it is done or its dead letters are durable
 * witness.c   checks and advances the watermarks
 * recovery.c  calls for a sweep where records are lost
 * partition.c takes partitions up, and saves their progress
 * meter.c     keeps the metrics
 * replay.c    decides when dead letters are replayed
 *
 * Each has a function NAME_tend() for the main loop, which does what is due and calls
 * engine_wake_at() for what is not. */
#pragma once

#include "cachetail/base/backoff.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/mysql/poller.h"
#include "cachetail/target/sweeper.h"
#include "clerk.h"
#include "gates.h"
#include "lane.h"
#include "replayer.h"

#include <inttypes.h>

/* Under traffic, watermarks and progress are written this often. */
#define TICK (250 * MILLISECOND)
/* Without it, they are still checked this often. */
#define BEAT (3 * SECOND)
/* The bytes of records that may wait for one node in one pass, and for the clerk. */
#define LOAD_LIMIT (1 << 20)

typedef struct Engine Engine;
typedef struct Redo Redo;
typedef struct Refreshes Refreshes;

typedef enum {
    PASS_FIRST,
    PASS_SETTLE,
    PASS_REDO,
    PASS_COUNT,
} Pass;

/* What a partition knows of one node's watermark. */
typedef struct {
    char *label;
    char *identity; /* these four are as in pb.NodeProgress */
    char *watermark;
    int64_t acknowledged;
    bool is_new;
    char *swept_for; /* as in Evidence */
    int64_t verified;
    Topology *topology; /* when it was last found sound, or NULL */
    int64_t probed_at;  /* these three are of the last probe */
    int64_t probed_settled;
    int64_t probed_extras;
    char *error; /* why that failed, on a server that answers */
    bool probe_now;
    bool asks_cluster; /* the next probe also finds out whether slots are moving */
    bool is_probing;
    /* While it is being mended: what the node said, to be believed once that is over. */
    char *found_identity;
    char *found_watermark;
    bool is_rewinding;
} Witness;

typedef struct {
    bool is_surveying;
    bool is_repaying;
    int64_t tended_at;
    int64_t owed_since; /* by clock_wall(); 0 if nothing is owed */
} Creditor;

/* Counted by references, since work for it may outlast our claim. */
typedef struct {
    Engine *engine;
    unsigned number;
    bool is_loaded;
    bool is_dropped;

    int64_t first_next; /* the offsets that the two cursors read next */
    int64_t settle_next;
    GQueue undelivered; /* of Delivery, by offset: the first pass's, and the settle pass's */
    GQueue unsettled;
    int64_t barrier_end;
    int64_t first_start;
    Gates *gates;

    Creditor *creditors; /* one for each replica */
    int64_t repayments_begun;
    int64_t repayments_ended;

    GPtrArray *witnesses;
    GHashTable *sound_identities;
    bool has_met_redis; /* false only until the very first start has learnt its nodes */
    int64_t verified;

    unsigned recoveries; /* that are not yet in the journal */
    int64_t recovery_end;
    int64_t saving_recovery_end;
    int64_t saved_recovery_end;

    unsigned filings;
    int64_t replayed_at;
    int64_t replay_at;
    int64_t replay_at_wall;
    int64_t replay_after; /* an offset that must be settled first */
    bool replay_now;
    bool is_replaying;

    bool changed;
    bool is_saving;
    int64_t saved_at;
    int64_t saved_verified;
} Partition;

/* One pass of one record. Without a record it stands for a malformed one, or for a range that a
 * node has missed. It is done when nothing holds it. */
typedef struct {
    Partition *partition;
    Pass pass;
    int64_t offset;
    Pb__Record *record;
    size_t key_count;
    size_t weight;
    unsigned holds;
    Redo *redo; /* which it is part of, and holds */
    GList link; /* in a queue of the partition, if its data is set */
    bool skipped;
    bool is_filed;
    GPtrArray *failures;
} Delivery;

typedef struct {
    /* Both are empty for the node that stands in where keys have none. That one has no lane. */
    char *label;
    char *address;
    Lane *lane;
    bool joined_empty; /* it was added to a cluster as we watched */
    size_t load[PASS_COUNT];
    GQueue held;   /* parcels that wait to be tried again */
    GQueue misses; /* the ranges that there was no room for, one for each partition */

    bool is_down;
    bool is_pinging;
    char *error;
    int64_t failing_since; /* or NEVER */
    int64_t failed_at;
    int64_t retry_at;
    Backoff backoff;
    unsigned attempts;
    size_t given_up_keys;
} Node;

typedef enum {
    REDO_MISSED, /* keys that a node did not get */
    REDO_REWIND, /* keys and sweeps that a node has lost */
    REDO_REPAY,  /* keys and sweeps for a replica that was left out */
    REDO_SURVEY, /* only the positions, for such a replica */
} RedoKind;

/* A range of the journal to read again. */
struct Redo {
    RedoKind kind;
    Partition *partition;
    int64_t from;
    int64_t to;
    int64_t keys_from;
    char *node;       /* its label, or NULL for all */
    char *witness;    /* the label of the node that a rewind is for */
    Topology *former; /* or NULL; the keys that the node had in it count too */
    Delivery *parent; /* or NULL; held until this is done */
    size_t replica;

    int64_t next;
    size_t records;
    unsigned holds;
};

typedef struct {
    Series *lag[PASS_REDO];
    Series *latency[PASS_REDO];
    Series *letters;
    Series *nodes_down;
    Series *replicas_owed;
} Meter;

struct Engine {
    const Config *config;
    Journal *journal;
    Waker *waker;
    JournalClaim *claim;
    Visibility *visibility;
    Poller *poller;
    GRand *random;
    bool *left_out; /* of each replica */
    bool *announced_left_out;
    Router *router;
    Clerk *clerk;
    Replayer *replayer;
    Sweeper *sweeper; /* while partition 0 is loaded */
    uint64_t sweeper_version;
    Meter meter;
    Throttle throttle;
    Refreshes *refreshes;

    int64_t now;
    int64_t wake_at;

    unsigned partition_count;
    Partition **partitions; /* NULL where it is not ours */

    JournalCursor *first_cursor;
    JournalCursor *settle_cursor;
    Delivery *unripe; /* read by the settle cursor, and waiting for its gate */
    JournalCursor *redo_cursor;
    GQueue redos; /* that are still to be read */
    Redo *reading;
    int64_t turn_ends_at;
    size_t filing_load;

    Topology *topology; /* or NULL */
    GPtrArray *nodes;   /* in its order */
    Node *nowhere;

    GQueue recoveries;
};

static inline void engine_wake_at(Engine *engine, int64_t time)
{
    engine->wake_at = MIN(engine->wake_at, time);
}

/* Whether `time` has come. If not, the thread will be awake when it does. */
static inline bool engine_is_due(Engine *engine, int64_t time)
{
    if (engine->now < time)
        engine_wake_at(engine, time);
    return engine->now >= time;
}

static inline void replace_text(char **text, const char *value)
{
    char *copy = g_strdup(value);
    g_free(*text);
    *text = copy;
}

/* ---- partition.c ---- */

void partitions_follow_claim(Engine *engine);
void partitions_tend(Engine *engine);
/* NULL unless it is ours and loaded. */
Partition *partition_find(const Engine *engine, unsigned number);
Partition *partition_ref(Partition *partition);
void partition_unref(Partition *partition);
void partition_drop(Partition *partition);
int64_t partition_settled(const Partition *partition);
void partition_save(Partition *partition);
void partition_take_errand(Errand *errand);

/* ---- passes.c ---- */

void passes_tend(Engine *engine);
/* NULL if it has none that can be read. */
Position *pass_position(const Pb__Record *record);
/* `node` is as for sweeper_add(). */
void pass_sweeps(Delivery *delivery, const char *node);

/* ---- redo.c ---- */

/* Copies `plan` as far as its member `replica`. */
void redo_start(const Redo *plan);
/* Starts what a record's `redo` asks for, if it concerns `node` (NULL: any). */
void redo_replay(Delivery *delivery, const char *node);
void redo_release(Redo *redo);
void redos_tend(Engine *engine);
/* The first offset that a redo has yet to read, or NEVER. */
int64_t redos_lowest(const Partition *partition);
void redos_abandon(Partition *partition);

/* ---- debt.c ---- */

void debts_restore(Partition *partition, const Pb__Progress *stored);
void debts_tend(Partition *partition);
/* Logs the replicas that have been left out, or have caught up. */
void debts_announce(Engine *engine);
/* The first offset that is owed to a replica, or NEVER. */
int64_t debts_lowest(const Partition *partition, bool recent_only);
/* As progress_append(). */
void debts_append(const Partition *partition, GByteArray *packed);

/* ---- delivery.c ---- */

/* Takes the record, which may be NULL. The caller has the first hold. */
Delivery *delivery_new(Partition *partition, Pass pass, int64_t offset, Pb__Record *record,
                       size_t size);
/* Keeps the partition's delivered or settled offset from passing it. Offsets must not fall. */
void delivery_enlist(Delivery *delivery);
/* Takes failure.keys, and copies the texts. */
void delivery_fail(Delivery *delivery, Failure failure);
void delivery_release(Delivery *delivery);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Delivery, delivery_release)
void delivery_take_errand(Errand *errand);

/* ---- parcel.c ---- */

/* Whether a record of this pass may be sent now, to `node` (NULL: to any). */
bool parcels_have_room(Engine *engine, Pass pass, const char *node);
/* To all nodes, or as delivery->redo says. */
void parcels_send(Delivery *delivery);
/* Deletes these keys of it, however full their nodes' queues are. */
void parcels_send_some(Delivery *delivery, KeyBits *keys);
void parcel_take_back(Engine *engine, Node *node, Job *job);
void parcels_tend(Engine *engine, Node *node);
/* Hands all that waits for the node to whichever nodes have its keys now. */
void parcels_move_on(Engine *engine, Node *node);

/* ---- refresh.c ---- */

void refreshes_start(Engine *engine);
/* Once every partition has been dropped. */
void refreshes_stop(Engine *engine);
/* Takes out of `keys`, which are the node's, those that it will try to refresh. */
void refreshes_divert(Engine *engine, const Node *node, Delivery *delivery, KeyBits *keys);
void refreshes_tend(Engine *engine);

/* ---- node.c ---- */

void nodes_start(Engine *engine);
void nodes_stop(Engine *engine);
void nodes_collect(Engine *engine);
void nodes_tend(Engine *engine);
/* The node's index, or TOPOLOGY_NO_NODE, also for a NULL label. */
int nodes_find(const Engine *engine, const char *label);
void node_failed(Engine *engine, Node *node, const Job *job);
void node_succeeded(Engine *engine, Node *node);
bool node_is_given_up(const Engine *engine, const Node *node);

/* ---- witness.c ---- */

void witnesses_restore(Partition *partition, const Pb__Progress *stored);
void witnesses_follow_topology(Partition *partition);
void witnesses_tend(Partition *partition);
/* The node (NULL: every node) has done work for records before `end`. */
void witnesses_acknowledge(Partition *partition, const char *label, int64_t end);
/* Of the server that the node was last found to be; NULL while that is in doubt. */
const char *witness_identity(const Partition *partition, const char *label);
void witnesses_probe_now(Engine *engine, const char *label);
/* As progress_append(). */
void witnesses_append(const Partition *partition, GByteArray *packed);
void witness_rewound(Partition *partition, const char *label);
void witness_take_probe(Engine *engine, Node *node, Job *job);

/* ---- recovery.c ---- */

/* Sweeps every mapping on `node` (NULL: on all). Until that is in the journal, the partition writes
 * neither watermarks nor progress, so a crash cannot lose it. */
void recovery_request(Partition *partition, const char *node, const char *reason);
void recoveries_tend(Engine *engine);
void recoveries_abandon(Engine *engine);
void recovery_take_errand(Engine *engine, Errand *errand);

/* ---- meter.c ---- */

void meter_start(Engine *engine);
void meter_tend(Engine *engine);
void meter_count_keys(const Pb__Record *record);
void meter_count_sweep(const Pb__Record *record, const Pb__Sweep *sweep);
void meter_count_deletes(const Delivery *delivery, size_t count);
/* NULL: the sweeps are not ours. */
void meter_show_sweeps(const Pb__SweepSet *sweeps);

/* ---- replay.c ---- */

void replays_tend(Engine *engine);
/* As soon as what the settle pass has read so far is settled. */
void replays_request(Partition *partition);
/* As pb.Progress.next_replay. */
int64_t replays_next(const Partition *partition);
