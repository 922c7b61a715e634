/* Whether MySQL, its replicas and each Redis node answer. */
#include "cachetail/mysql/server.h"
#include "cachetail/redis/node_connections.h"
#include "cachetail/redis/router.h"
#include "status_probes.h"

static char *join_labels(const Endpoints *endpoints)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < endpoints->count; i++)
        g_string_append_printf(text, i > 0 ? ",%s" : "%s", endpoints->items[i].label);
    return g_string_free(text, FALSE);
}

static char *describe_server(const Server *server)
{
    return g_strdup_printf("%s %u.%u.%u", server->flavor == FLAVOR_MARIADB ? "MariaDB" : "MySQL",
                           server->version / 10000, server->version / 100 % 100,
                           server->version % 100);
}

static void look_at_source(StatusProbe *probe, const Config *config, void *subject G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Server) server = server_connect_source(&config->mysql, &error);
    g_autoptr(Position) end =
        server != NULL && server_check_binlog(server, &error) ? server_end(server, &error) : NULL;
    g_autofree char *text = end != NULL ? position_format(end) : NULL;
    g_autofree char *detail = end != NULL ? describe_server(server) : NULL;
    status_probe_post(probe, json_pack("{so}", "binlog_end", jsonify_text(text)));
    status_probe_finish(probe, detail, error);
}

static void look_at_replica(StatusProbe *probe, const Config *config, void *subject)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Server) server = server_connect(&config->mysql, subject, &error);
    g_autofree char *detail = server != NULL ? describe_server(server) : NULL;
    status_probe_finish(probe, detail, error);
}

typedef struct {
    Topology *topology;
    const RedisNode *node;
} NodeToAsk;

static void look_at_node(StatusProbe *probe, const Config *config, void *subject)
{
    g_autofree NodeToAsk *ask = subject;
    g_autoptr(Topology) topology = ask->topology;
    g_autoptr(NodeConnections) pool = node_connections_new(&config->redis);
    g_autoptr(GError) error = NULL;
    node_connections_get(pool, ask->node, &error);
    bool is_named = !g_str_equal(ask->node->label, ask->node->endpoint.label);
    status_probe_finish(probe, is_named ? ask->node->label : "master", error);
}

static void look_at_topology(StatusProbe *probe, const Config *config, void *subject G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Router) router = router_new(&config->redis, NULL);
    g_autoptr(Topology) topology = router_await(router, &error);
    for (size_t i = 0; topology != NULL && i < topology_count(topology); i++) {
        NodeToAsk ask = {topology_ref(topology), topology_node(topology, i)};
        probe_group_start(status_probe_group(probe), look_at_node, g_memdup2(&ask, sizeof ask),
                          "redis", ask.node->endpoint.label);
    }
    status_probe_finish(probe, NULL, error);
}

void status_ask_servers(ProbeGroup *group, const Config *config)
{
    g_autofree char *source = join_labels(&config->mysql.hosts);
    g_autofree char *redis = join_labels(&config->redis.nodes);
    probe_group_start(group, look_at_source, NULL, "mysql", source);
    for (size_t i = 0; i < config->mysql.replicas.count; i++) {
        Endpoint *replica = &config->mysql.replicas.items[i];
        probe_group_start(group, look_at_replica, replica, "replica", replica->label);
    }
    probe_group_start(group, look_at_topology, NULL, "redis", redis);
}
