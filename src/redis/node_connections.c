#include "cachetail/redis/node_connections.h"

#include "cachetail/base/clock.h"

/* A connection that was idle for this long may have been dropped, as Redis's `timeout` does. */
#define CHECK_AFTER SECOND

typedef struct {
    RedisConnection *connection;
    int64_t used_at;
    int64_t confirmed_at; /* its name */
} KeptConnection;

struct NodeConnections {
    const RedisConfig *config;
    RedisConnection *first; /* never connected: the others are interrupted with it */
    GHashTable *by_label;   /* of KeptConnection */
    Topology *topology;     /* of the node that was last asked for, or NULL */
};

static void kept_free(void *data)
{
    KeptConnection *kept = data;
    redis_connection_free(kept->connection);
    g_free(kept);
}

NodeConnections *node_connections_new(const RedisConfig *config)
{
    NodeConnections *connections = g_new0(NodeConnections, 1);
    connections->config = config;
    connections->first = redis_connection_new(config);
    connections->by_label = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, kept_free);
    return connections;
}

void node_connections_free(NodeConnections *connections)
{
    if (connections == NULL)
        return;
    g_hash_table_unref(connections->by_label);
    redis_connection_free(connections->first);
    topology_unref(connections->topology);
    g_free(connections);
}

void node_connections_interrupt(NodeConnections *connections)
{
    redis_interrupt(connections->first);
}

static gboolean has_left(void *label, void *kept G_GNUC_UNUSED, void *topology)
{
    return topology_find(topology, label) == TOPOLOGY_NO_NODE;
}

RedisConnection *node_connections_get(NodeConnections *connections, const RedisNode *node,
                                      GError **error)
{
    if (node->topology != connections->topology) {
        topology_unref(connections->topology);
        connections->topology = topology_ref(node->topology);
        g_hash_table_foreach_remove(connections->by_label, has_left, node->topology);
    }
    KeptConnection *kept = g_hash_table_lookup(connections->by_label, node->label);
    if (kept == NULL) {
        kept = g_new0(KeptConnection, 1);
        kept->connection = redis_connection_beside(connections->first);
        g_hash_table_insert(connections->by_label, g_strdup(node->label), kept);
    }
    int64_t now = clock_now();
    if (redis_session(kept->connection) != 0 && now - kept->used_at > CHECK_AFTER)
        redis_identify(kept->connection, NULL); /* it closes one that is broken */
    if (redis_session(kept->connection) == 0) {
        kept->confirmed_at = now;
    } else if (redis_goes_by_name(connections->config) &&
               now - kept->confirmed_at > REDIS_NAME_INTERVAL) {
        redis_confirm_name(kept->connection, NULL, NULL); /* and this, one that was left behind */
        kept->confirmed_at = clock_now();
    }
    kept->used_at = now;
    return redis_connect(kept->connection, &node->endpoint, error) ? kept->connection : NULL;
}
