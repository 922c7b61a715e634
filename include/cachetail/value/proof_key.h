/* The proof of freshness as each Redis node holds it, for `serve`: which mappings `run` follows,
 * and how old the proof of each is. It goes back in time with the node's data, and its TTL is the
 * clock, so no two hosts' clocks are compared. docs/internals/freshness.md has the format. */
#pragma once

#include "cachetail/base/clock.h"
#include "cachetail/mapping/fingerprint.h"
#include "cachetail/redis/node_connections.h"

#define PROOF_KEY_LIFE (7 * DAY)

/* The caller frees it. */
char *proof_key_name(const Config *config, const Topology *topology, size_t node);

typedef struct {
    Bytes value; /* NULL data if the node has none, which says nothing of any mapping */
    int64_t ttl; /* as PTTL gives it */
    size_t next; /* private */
} ProofKey;

/* Whether it lists the mapping as it is defined here. *age is then NEVER if it has no proof. */
bool proof_key_find(ProofKey *key, const Mapping *mapping, int64_t *age);

/* Lists one more mapping in a value that is about to be written with PROOF_KEY_LIFE. */
void proof_key_append(GString *value, const Mapping *mapping, int64_t age);

/* Returns the reply that key->value lies in. */
redisReply *proof_key_read(RedisConnection *connection, const char *name, ProofKey *key,
                           GError **error);
