/* What one node of a cluster says of the cluster, and of itself, which no other knows as soon. */
#pragma once

#include "cachetail/redis/connection.h"
#include "cachetail/redis/slot.h"
#include "cachetail/redis/topology.h"

/* Asks one node. *healthy is false if it says that it may be out of touch. */
Topology *cluster_discover(RedisConnection *connection, const Endpoint *endpoint, bool *healthy,
                           GError **error);

bool cluster_holding(RedisConnection *connection, ClusterHolding *holding, GError **error);

/* Asks every master, on a connection beside `other`. True only if each holds just the slots that
 * `topology` gives it, and none of those is leaving. */
bool cluster_is_at_rest(const RedisConnection *other, const Topology *topology);

/* Connects `target` to the node that a redirect from `source` names: "ASK 93 host:port". */
bool cluster_follow(const RedisConnection *source, const char *redirect, RedisConnection *target,
                    GError **error);

/* Connects `target` to the node that a slot is leaving for. Fails if it no longer is. */
bool cluster_connect_importer(RedisConnection *source, unsigned slot, RedisConnection *target,
                              GError **error);
