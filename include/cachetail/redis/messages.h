/* What is asked of Redis and what it answers, as plain values. No I/O. */
#pragma once

#include "cachetail/redis/slot.h"

/* ---- Error replies ---- */

typedef enum {
    REDIS_FAULT_RETRY,      /* may pass later; so does whatever is not known */
    REDIS_FAULT_NOT_MASTER, /* reconnect, after router_refresh() */
    REDIS_FAULT_MOVED,      /* another node owns the slot: router_refresh() */
    REDIS_FAULT_ASK,        /* the slot is migrating, and the key is not here */
    REDIS_FAULT_SPLIT,      /* the slot is migrating, and only some of the keys are here */
    REDIS_FAULT_REFUSED,    /* for good, until someone changes the ACL or the key */
} RedisFault;

RedisFault redis_classify(const char *message);

/* Whether the command was refused, and not run, since its keys lie in several slots. */
bool redis_wants_one_slot(const char *message);

/* For a command that cachetail can do without: whether the server denies it, or lacks it. */
bool redis_refusal_lasts(Bytes refusal);

/* ---- Deletes: see invalidate.h ---- */

typedef enum {
    OUTCOME_DONE,    /* it is gone, or never was there */
    OUTCOME_RETRY,   /* try again later */
    OUTCOME_MOVED,   /* another node has it: router_refresh(), and route it again */
    OUTCOME_REFUSED, /* retrying is pointless until someone changes the ACL */
} Outcome;

typedef struct {
    Bytes key;
    Bytes field; /* unless its data is NULL, only this field of the hash goes */
    bool alone;  /* leave the guard */
    bool marked; /* for invalidator_mark() */
    /* Set by invalidate(). */
    Outcome outcome;
    const char *message; /* why it is not done; lasts until the next call */
} Invalidation;

/* ---- Scans: see scan.h ---- */

typedef enum {
    SCAN_OF_HASH,
    SCAN_OF_SET, /* it becomes the next if the key is of another type */
    SCAN_OF_SORTED_SET,
} ScanKind;

typedef struct {
    Bytes of;      /* with NULL data it lists keys, and otherwise this key's fields or members */
    Bytes pattern; /* a glob; with NULL data it lists all */
    /* Where the next page starts: 0 before the first, and after the last. It means something only
     * on the server that gave it. */
    uint64_t cursor;
    ScanKind kind;
    unsigned page_size; /* about; 0 for the usual */
} RedisScan;

/* Perhaps no names, and perhaps some that an earlier page had. */
typedef struct {
    size_t count;
    Bytes names[];
} ScanPage;

/* Copies the names into one block, for g_free(). */
ScanPage *scan_page_new(const Bytes *names, size_t count);

/* The next page of a set. */
typedef struct {
    RedisScan scan;
    /* Filled in. With neither of the first two, no answer came. */
    ScanPage *page;
    char *refusal;
    uint64_t importer_session; /* 0, unless the node that its slot is migrating to has answered */
} SetPage;

/* ---- Tracking: see tracker.h ---- */

typedef struct {
    ScanPage *names;  /* keys, of any database, that were written, deleted or expired */
    bool was_flushed; /* some database */
    bool is_complete; /* nothing that came before the question is still to be reported */
} TrackerNews;

/* How often a server has run two commands, since its statistics were last reset. */
typedef struct {
    uint64_t swaps; /* SWAPDB, which tracking does not report */
    uint64_t infos; /* INFO, so this rises with each look */
} CommandCounts;

/* ---- What a master says of the replicas that are connected to it ---- */

typedef struct {
    int64_t offset;       /* in its replication stream, after all that it has done so far */
    int64_t acknowledged; /* by every replica; -1 while one has yet to get the data */
    char slowest[64];     /* that one's address, or "" if there is none */
} RedisReplication;

/* ---- What a cluster's node says of itself: see cluster.h ---- */

typedef struct {
    SlotSet owned;
    SlotSet leaving;     /* owned, but some of their keys may be on another node already */
    uint64_t epoch;      /* rises when a slot that was elsewhere becomes this node's */
    bool feeds_newcomer; /* a slot is leaving for a node that owns none */
} ClusterHolding;
