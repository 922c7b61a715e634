/* Where topologies come from. */
#pragma once

#include "cachetail/redis/connection.h"
#include "cachetail/redis/topology.h"

/* A single server, a ring or `all`. `config` must outlive it. */
Topology *topology_of_config(const RedisConfig *config);

/* The master that the sentinels know by `name`. */
Topology *topology_of_master(const char *name, const Endpoint *master);

/* `owners` has an index into `masters`, or TOPOLOGY_NO_NODE, for each slot; not all the latter. */
Topology *topology_of_slots(const Endpoint *masters, const int16_t *owners);

bool topology_equal(const Topology *a, const Topology *b);

/* Asks one node of a cluster. *healthy is false if it says that it may be out of touch. */
Topology *cluster_discover(RedisConnection *connection, const Endpoint *endpoint, bool *healthy,
                           GError **error);

/* Asks one sentinel. Of two answers, the one with the higher *epoch is the newer. */
Topology *sentinel_discover(RedisConnection *connection, const Endpoint *endpoint, int64_t *epoch,
                            GError **error);
