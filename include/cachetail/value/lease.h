/* Runs the lease scripts over keys, on whichever nodes have them, in as few calls as those allow.
 */
#pragma once

#include "cachetail/redis/node_connections.h"

/* As in schemas/redis/lease.lua. */
typedef enum {
    LEASE_FREE,
    LEASE_CACHED,
    LEASE_ALWAYS,
    LEASE_READ,   /* also leaves the mark "no such row" */
    LEASE_REREAD, /* as `free`, and leaves that mark too */
} LeaseMode;

/* What the scripts return for a key. */
typedef enum {
    LEASE_FAILED = -1,
    LEASE_UNWANTED,
    LEASE_DONE,
    LEASE_BUSY,
    LEASE_ABSENT,
    LEASE_DONE_AFTER_WRITE,
} LeaseResult;

/* As in schemas/redis/fill.lua. A hash's value is as load_next_field() reads it. */
typedef struct {
    enum {
        WRITE_KEEP,
        WRITE_DEL,
        WRITE_ABSENT,
        WRITE_WRITTEN,
        WRITE_SET,
        WRITE_HSET
    } verb;
    uint64_t ttl; /* in milliseconds */
    Bytes value;
} LeaseWrite;

typedef struct {
    Bytes key;        /* it can have a guard */
    size_t index;     /* the caller's */
    LeaseWrite write; /* for lease_fill(); zeroed, it only ends the lease */
    /* Set by the calls below, which also change the keys' order. */
    LeaseResult result;
    int node;
    unsigned slot;
} LeaseKey;

typedef struct {
    const RedisConfig *config;
    NodeConnections *connections;
    const Topology *topology;
    const RedisNode *only; /* instead of a topology: the node that has every key */
    char token[25];
    int64_t extra; /* the duration that follows the mode in lease.lua, or 0 */
} Leaser;

/* A token must not be used for a second lease on one key. */
void lease_new_token(Leaser *leaser);

/* Each is false, with the first cause, if some result is LEASE_FAILED. */
bool lease_take(const Leaser *leaser, LeaseMode mode, int64_t life, LeaseKey *keys, size_t count,
                GError **error);
bool lease_fill(const Leaser *leaser, bool only_cached, LeaseKey *keys, size_t count,
                GError **error);
