/* One thread's connections, one to each node that it has used. */
#pragma once

#include "cachetail/redis/connection.h"
#include "cachetail/redis/topology.h"

typedef struct NodeConnections NodeConnections;

/* `config` must outlive it. */
NodeConnections *node_connections_new(const RedisConfig *config);
void node_connections_free(NodeConnections *connections);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NodeConnections, node_connections_free)

/* As redis_interrupt(), for all of them. */
void node_connections_interrupt(NodeConnections *connections);

/* The node's connection, connected to where its name has led within REDIS_NAME_INTERVAL. It lives
 * until this is called with a node of a topology that lacks its label. */
RedisConnection *node_connections_get(NodeConnections *connections, const RedisNode *node,
                                      GError **error);
