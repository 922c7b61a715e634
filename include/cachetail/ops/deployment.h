/* Keeps two deployments with one `name` from sharing a Kafka journal. They would share out its
 * partitions, and each delete the other's keys from its own Redis. */
#pragma once

#include "cachetail/base/clock.h"
#include "cachetail/journal/journal.h"

/* A failover, or a process that has just died, can make our own deployment look like another for
 * this long. */
#define DEPLOYMENT_PATIENCE (10 * SECOND)

typedef enum {
    DEPLOYMENT_OURS, /* or nothing else is running */
    DEPLOYMENT_UNKNOWN,
    DEPLOYMENT_FOREIGN, /* with an ERROR_CONFIG that names the cause */
} DeploymentVerdict;

typedef struct {
    const Config *config;
    Journal *journal;
    bool uses_redis;
    bool has_claimed[2]; /* by Role: the caller is among the processes that the journal counts */
} DeploymentQuery;

/* Compares the configuration's servers with what the journal's other live processes have stored.
 * They are foreign if, for all of `patience`, the sources have no history in common, or the two
 * Redises no server. */
DeploymentVerdict deployment_judge(const DeploymentQuery *query, int64_t patience, GError **error);
