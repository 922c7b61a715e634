/* The work that waits for a server. The target's core hands out jobs; an executor tries each once,
 * decides nothing, fills in what came of it, and hands it back. Until then the core leaves a job
 * and all that it points to alone. What an executor fills in, it allocates for the core to free. */
#pragma once

#include "cachetail/journal/letter.h"
#include "cachetail/redis/messages.h"
#include "cachetail/redis/topology.h"
#include "cachetail/target/key_mask.h"
#include "origin.pb-c.h"

typedef enum {
    /* For one Redis node, on its one connection. They come back in the order in which it ran them.
     */
    JOB_PING, /* a bare Job: connects */
    JOB_PROBE,
    JOB_DELETE,
    JOB_BLOOM,
    JOB_INSPECT,
    JOB_LIST,
    JOB_REMOVE,
    JOB_HEAR,
    JOB_MEMBERS,
    /* For any thread. */
    JOB_REFRESH,
    JOB_CHECK_ROWS,
    /* For the journal. One that failed may or may not have taken effect. */
    JOB_LOAD,
    JOB_SAVE,
    JOB_READ_STATE,
    JOB_LETTERS,
    JOB_APPEND,
} JobKind;

typedef struct Job Job;
typedef struct Node Node;
typedef struct Target Target;

/* The first member of each of the structures below. */
struct Job {
    JobKind kind;
    /* Filled in. */
    char *error;       /* NULL, or why some or all of it is not done */
    bool disconnected; /* the node could not be reached, or the connection broke; with an error */
    /* For a probe, an inspection, a listing, a removal, a hearing or members: which server ran it,
     * as from redis_describe_identity(). One that hides those is HIDDEN_IDENTITY and then a text
     * that is new for each connection. */
    char *identity;
    /* The core's own. */
    Node *node;
    void (*finish)(Target *target, Job *job);
    void *owner;
};

static inline bool job_is_for_journal(const Job *job)
{
    return job->kind >= JOB_LOAD;
}

#define HIDDEN_IDENTITY "?"

typedef enum {
    PASS_FIRST,
    PASS_SETTLE,
    PASS_REREAD, /* of a record that has had both, or that a node has missed */
    PASS_COUNT,
} Pass;

/* ---- Redis ---- */

/* Makes sure that the server is a master, reads its identity and its watermark, and then replaces
 * the watermark if probe_may_write() says so. It fails, disconnected, if it finds that the node's
 * name leads to another server. Where redis_may_hide_shards(), it treats the watermark's copies as
 * it does the watermark. */
typedef struct {
    Job job;
    char *key;
    char *expected_identity;
    char *expected;
    char **expected_copies; /* or NULL */
    size_t node_count;
    char *replacement; /* written by a compare-and-set against `expected`; a miss is an error */
    Topology *cluster; /* or NULL; every master is asked whether slots are moving */
    /* Unless it is NEVER, a new connection that began later must show where the name leads. */
    int64_t name_after;
    /* Or NULL. Each is a key, and a script. Those that are missing are written if the node then has
     * the replacement for its watermark. */
    char **marks;
    /* Filled in. */
    char *doubt;       /* why no new connection could be made */
    bool has_mark;     /* some of them was there */
    bool was_promoted; /* as in RedisIdentity */
    RedisReplication replication;
    char *found;   /* "" for none; NULL if it may not be read, or its slot is migrating away */
    char *denial;  /* why it could not be read, or replaced */
    char **copies; /* NULL, or WATERMARK_COPIES texts, with "" for none; never without `found` */
    bool replaced; /* with all its copies */
    bool may_be_resharding; /* some master could not be asked, or holds other slots than `cluster`
                               says, or one that is leaving */
} ProbeJob;

bool probe_is_as_expected(const ProbeJob *probe);
bool probe_may_write(const ProbeJob *probe);
bool probe_may_mark(const ProbeJob *probe);

/* Deletes keys of a record with their guards, following ASK. A key that is neither done nor refused
 * gives the job its error; after a redirect that is the "MOVED ..." reply itself. */
typedef struct {
    Job job;
    Pass pass;
    const Pb__Record *record;
    KeyMask *keys;
    bool is_ripe; /* its change has been visible for the settle delay */
    /* JOB_BLOOM has no keys. It adds the record's keys to this mapping's filter or, where
     * bloom_job_drops() or Redis refuses that, deletes the filter. */
    const Mapping *bloom;
    /* Filled in. Both masks start empty. */
    KeyMask *done;
    KeyMask *refused;
    char *refusal;
} DeleteJob;

bool bloom_job_drops(const DeleteJob *job);

/* Makes sure that the server is a master, and reads its identity and, on a cluster, its slots. */
typedef struct {
    Job job;
    ClusterHolding holding;
} InspectJob;

#define NO_SLOT (-1)

/* One page of a scan. */
typedef struct {
    Job job;
    RedisScan scan; /* its cursor is moved */
    /* Unless it is NO_SLOT, the page is asked of the node that this slot is migrating to. If it no
     * longer is, that is an error. */
    int leaving_slot;
    /* Filled in. */
    ScanPage *page;
    char *refusal;             /* with an error: the error reply, if there was one */
    uint64_t importer_session; /* changes with the connection to that other node */
} ListJob;

/* As redis_scan_sets(). */
typedef struct {
    Job job;
    SetPage *sets;
    size_t count;
} MembersJob;

/* As invalidate(). Each item starts as OUTCOME_RETRY, and is given its outcome with no message. */
typedef struct {
    Job job;
    Invalidation *items;
    size_t count;
    /* Filled in. The job has an error if an item is OUTCOME_RETRY or OUTCOME_MOVED. */
    uint64_t removed; /* how many existed */
    char *refusal;
} RemoveJob;

/* Asks which of some names exist, and then takes what the node's tracker has been told. That is a
 * second connection, to the same server. After an error it is closed. */
typedef struct {
    Job job;
    char **prefixes;  /* for a new tracker, in place of any that there is; or NULL */
    bool closes;      /* it does nothing but close the tracker */
    bool is_thorough; /* it first reads the server's identity afresh, its counts and its slots */
    ScanPage *doubted;
    /* Filled in. */
    KeyMask *absent; /* of `doubted`; it starts empty. A key that may be migrating is not. */
    CommandCounts counts;
    ClusterHolding holding;
    TrackerNews news;
    bool is_refused; /* with an error: the server or its ACL does not allow tracking */
} HearJob;

/* Some keys of one record. */
typedef struct {
    const Pb__Record *record;
    KeyMask *keys;
    KeyMask *done; /* filled in; it starts empty */
} RefreshPart;

/* The most that are out at once. */
#define MOST_REFRESH_JOBS 8

/* Leases, loads and writes keys of one mapping that lie on one node. It stops at the first error,
 * and at the deadline. */
typedef struct {
    Job job;
    const Mapping *mapping;
    Topology *topology;
    size_t node; /* in it */
    GPtrArray *parts;
    int64_t deadline;
    /* Filled in. */
    char run_id[41];      /* of the one server on which keys are done; "" if it hides that */
    int64_t failed_after; /* how long the attempt that failed took */
} RefreshJob;

/* Asks the source which rows a cascade has left alone. */
typedef struct {
    Job job;
    const Pb__RowCheck *check;
    const Bytes *values;
    size_t count;
    bool *stays; /* filled in, for each value */
} RowCheckJob;

/* ---- The journal ---- */

/* Reads a partition's progress, and then its bounds. */
typedef struct {
    Job job;
    unsigned partition;
    /* Filled in. */
    GBytes *progress; /* the value under progress_name(), or NULL */
    int64_t first;
    int64_t end;
    const Pb__Origin *origin; /* journal_origin() */
} LoadJob;

/* Stores the progress under progress_name(), and then releases the records before an offset. It
 * fails if this process knows that the partition is no longer its own. */
typedef struct {
    Job job;
    unsigned partition;
    GBytes *progress;
    int64_t release;
} SaveJob;

/* Reads the values of the journal's state whose names start with a prefix. */
typedef struct {
    Job job;
    const char *prefix;
    GHashTable *values; /* filled in unless it fails, as from state_values_new() */
} ReadStateJob;

/* Reads the drop mark. If that is still `drop_mark`, and `must_read` is false, it removes and puts
 * letters. Otherwise it changes nothing, and reads them all. */
typedef struct {
    Job job;
    bool must_read;
    uint64_t drop_mark; /* set to what was found */
    GTree *removals;    /* these three are as from letter_set_new() */
    GTree *puts;
    GTree *stored; /* filled in; NULL unless it has read them */
} LettersJob;

typedef struct {
    Job job;
    PackedRecords *records; /* their offsets are filled in */
} AppendJob;
