/* One thread of an audit: compares a batch of one node's keys with MySQL. */
#pragma once

#include "cachetail/redis/node_connections.h"
#include "cachetail/value/audit.h"

typedef enum {
    FINDING_NONE, /* not cached here, or not the mapping's */
    FINDING_SAME,
    FINDING_DIFFERENT,
    FINDING_UNFIT,
} FindingKind;

typedef struct {
    FindingKind kind;
    bool lacks_ttl;
    Difference difference;
} Finding;

typedef struct {
    const Config *config;
    const Mapping *mapping;
    const AuditSetup *setup;
    Loader *loader;
    NodeConnections *pool;
    KeyBatch keys;
    Load loads[LOAD_BATCH];
    Finding findings[LOAD_BATCH];
} Inspector;

Inspector *inspector_new(const Config *config, const Mapping *mapping, const AuditSetup *setup);
void inspector_free(Inspector *inspector);

/* Sets a finding for each of `keys`. */
bool inspector_compare(Inspector *inspector, const RedisNode *node, GError **error);

/* The setup's pause, with an error if that ends the audit. */
bool inspector_pause(Inspector *inspector, int64_t duration, GError **error);

/* confirm.c: tells the setup of those suspects that are stale, and counts them in *stale. The
 * suspects are GBytes, all different. */
bool inspector_confirm(Inspector *inspector, const RedisNode *node, GHashTable *suspects,
                       uint64_t *stale, GError **error);
