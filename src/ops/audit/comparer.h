/* One thread of an audit: compares a batch of one node's keys with MySQL. */
#pragma once

#include "cachetail/ops/audit.h"
#include "cachetail/redis/node_connections.h"

typedef enum {
    COMPARISON_NONE, /* not cached here, or not the mapping's */
    COMPARISON_SAME,
    COMPARISON_DIFFERENT,
    COMPARISON_UNFIT,
} ComparisonKind;

typedef struct {
    ComparisonKind kind;
    bool lacks_ttl;
    Difference difference;
} Comparison;

typedef struct {
    const Config *config;
    const Mapping *mapping;
    const AuditSetup *setup;
    Loader *loader;
    NodeConnections *connections;
    KeySet keys;
    Load loads[LOAD_BATCH];
    Comparison comparisons[LOAD_BATCH];
} Comparer;

Comparer *comparer_new(const Config *config, const Mapping *mapping, const AuditSetup *setup);
void comparer_free(Comparer *comparer);

/* Sets a comparison for each of `keys`. */
bool comparer_compare(Comparer *comparer, const RedisNode *node, GError **error);

/* The setup's pause, with an error if that ends the audit. */
bool comparer_pause(Comparer *comparer, int64_t duration, GError **error);

/* Tells the setup of those suspects that are stale, and counts them in *stale. */
bool comparer_confirm(Comparer *comparer, const RedisNode *node, const KeySet *suspects,
                      uint64_t *stale, GError **error);
