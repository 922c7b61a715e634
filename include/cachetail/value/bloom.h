/* A mapping's Bloom filter, which lies in Redis: see schemas/redis/bloom.lua. The one being built
 * is its guard, so invalidating its key drops both. Dropping it is always safe, since readers then
 * ask MySQL. A Bloom belongs to one thread. */
#pragma once

#include "cachetail/redis/node_connections.h"
#include "cachetail/value/loader.h"

#define BLOOM_BATCH 250

typedef struct Bloom Bloom;

Bloom *bloom_new(const Config *config, const Mapping *mapping);
void bloom_free(Bloom *bloom);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bloom, bloom_free)

/* To the node that has it. */
RedisConnection *bloom_connect(const Bloom *bloom, NodeConnections *connections,
                               const Topology *topology, GError **error);

/* Notes a key for the next call below, which takes up to BLOOM_BATCH. Returns how many there are.
 */
size_t bloom_note(Bloom *bloom, Bytes key);

/* Sets absent[i] if no row has key number i. With no complete filter, none is. */
bool bloom_test(Bloom *bloom, RedisConnection *connection, bool *absent, GError **error);
bool bloom_add(Bloom *bloom, RedisConnection *connection, GError **error);

/* ---- Building ---- */

/* Called between chunks, with how long to pause for load_rate. False gives up, with no error. */
typedef bool BloomPause(int64_t duration, void *data);

/* Builds it from the source's rows, in place of any other build, while the old one still serves.
 * Fails unless a running service feeds it. */
bool bloom_build(const Config *config, const Mapping *mapping, BloomPause *pause, void *data,
                 GError **error);

/* ---- Keeping ---- */

/* For the process that feeds the filters: says so, keeps them from expiring, and builds those that
 * are missing or too full. */
typedef struct BloomKeeper BloomKeeper;

BloomKeeper *bloom_keeper_start(const Config *config);
void bloom_keeper_stop(BloomKeeper *keeper);
