/* Whether a journal's processes use the servers that a file names. Two deployments with one `name`
 * would share out its partitions, and each delete the other's keys from its own Redis. */
#pragma once

#include "cachetail/base/clock.h"
#include "cachetail/journal/journal.h"
#include "cachetail/target/proof.h"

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

/* For a proof that holds: whether it is of the Redis that the file leads to now. The service itself
 * checks the names of nodes for each barrier, but not those of seeds and sentinels. */
bool deployment_confirm_redis(const Config *config, const Proof *proof, GError **error);
