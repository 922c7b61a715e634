/* Runs the lease scripts over keys, on whichever nodes have them, in as few calls as those allow.
 */
#pragma once

#include "cachetail/value/fill.h"

/* What the scripts return for a key. */
typedef enum {
    SCRIPT_FAILED = -1,
    SCRIPT_UNWANTED,
    SCRIPT_DONE,
    SCRIPT_BUSY,
    SCRIPT_ABSENT,
    SCRIPT_DONE_AFTER_WRITE,
} ScriptResult;

typedef struct {
    Bytes key;    /* it can have a guard */
    size_t index; /* the caller's */
    size_t words; /* for script_fill(): how many `queue` gives it */
    /* Set by the calls below, which also change the keys' order. */
    ScriptResult result;
    int node;
    unsigned slot;
} ScriptKey;

typedef struct {
    const RedisConfig *config;
    NodeConnections *pool;
    const Topology *topology;
    const RedisNode *only; /* instead of a topology: the node that has every key */
    char token[25];
    int64_t extra; /* the duration that follows the mode in lease.lua, or 0 */
} Leaser;

/* A token must not be used for a second lease on one key. */
void script_new_token(Leaser *leaser);

typedef void QueueValue(RedisConnection *connection, size_t index, void *data);

/* Each is false, with the first cause, if some result is SCRIPT_FAILED. */
bool script_lease(const Leaser *leaser, LeaseMode mode, int64_t life, ScriptKey *keys, size_t count,
                  GError **error);
bool script_fill(const Leaser *leaser, bool only_cached, QueueValue *queue, void *data,
                 ScriptKey *keys, size_t count, GError **error);
bool script_release(const Leaser *leaser, ScriptKey *keys, size_t count, GError **error);
