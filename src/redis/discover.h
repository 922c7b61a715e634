/* Learning the topology from the servers. */
#pragma once

#include "cachetail/redis/connection.h"
#include "cachetail/redis/topology.h"

/* Asks one node of a cluster. *healthy is false if it says that it may be out of touch. */
Topology *cluster_discover(RedisConnection *connection, const Endpoint *endpoint, bool *healthy,
                           GError **error);

/* Asks one sentinel. Of two answers, the one with the higher *epoch is the newer. */
Topology *sentinel_discover(RedisConnection *connection, const Endpoint *endpoint, int64_t *epoch,
                            GError **error);
