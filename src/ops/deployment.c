#include "cachetail/ops/deployment.h"

#include "cachetail/base/error.h"
#include "cachetail/mysql/server.h"
#include "cachetail/redis/node_connections.h"
#include "cachetail/redis/router.h"
#include "cachetail/source/tail_status.h"
#include "cachetail/target/jobs.h"
#include "cachetail/target/stored_io.h"

#define POLL_INTERVAL (500 * MILLISECOND)
/* A start waits for this check, however long redis.timeout is. */
#define REDIS_PATIENCE SECOND

/* Whether the server has transactions from one of those that wrote the position's. A GTID begins
 * with its writer: "UUID:", or MariaDB's "DOMAIN-SERVER-". */
static DeploymentVerdict compare_writers(Server *server, const Position *position)
{
    bool is_mariadb = server->flavor == FLAVOR_MARIADB;
    g_autoptr(SqlResult) row =
        sql_query(server->sql, NULL, "SELECT CONCAT(',', REPLACE(@@GLOBAL.%s, '\\n', ''))",
                  is_mariadb ? "gtid_binlog_state" : "gtid_executed");
    if (row == NULL)
        return DEPLOYMENT_UNKNOWN;
    g_autofree char *text = gtid_set_format(position->gtids);
    g_auto(GStrv) gtids = g_strsplit(text, ",", 0);
    for (char **gtid = gtids; *gtid != NULL; gtid++) {
        const char *end = is_mariadb ? strrchr(*gtid, '-') : strchr(*gtid, ':');
        g_autofree char *writer = g_strdup_printf(",%.*s", (int)(end + 1 - *gtid), *gtid);
        if (strstr(sql_text(row, 0, 0), writer) != NULL)
            return DEPLOYMENT_OURS;
    }
    return DEPLOYMENT_FOREIGN;
}

static DeploymentVerdict judge_source(const DeploymentQuery *query)
{
    g_autoptr(TailStatus) status = tail_status_read(query->journal, NULL);
    if (status == NULL || status->checkpoint == NULL)
        return DEPLOYMENT_UNKNOWN;
    const Position *theirs = status->checkpoint->position;
    g_autoptr(Server) server = server_connect_source(&query->config->mysql, NULL);
    if (server == NULL)
        return DEPLOYMENT_UNKNOWN;
    if (server->flavor != theirs->flavor)
        return DEPLOYMENT_FOREIGN;
    return g_str_equal(server->identity, theirs->server) ? DEPLOYMENT_OURS
                                                         : compare_writers(server, theirs);
}

/* A server that is down, or hides who it is, may be any of the other side's. */
static DeploymentVerdict compare_node(const RedisIdentity *ours, const Pb__Progress *theirs)
{
    DeploymentVerdict verdict = ours->run_id[0] != '\0' ? DEPLOYMENT_FOREIGN : DEPLOYMENT_OURS;
    for (size_t i = 0; i < theirs->n_nodes && verdict != DEPLOYMENT_OURS; i++) {
        const Pb__NodeProgress *node = theirs->nodes[i];
        if (g_str_has_prefix(node->identity, ours->run_id) ||
            g_str_has_prefix(node->identity, HIDDEN_IDENTITY))
            verdict = DEPLOYMENT_OURS;
        else if (node->identity[0] == '\0' || node->error[0] != '\0')
            verdict = DEPLOYMENT_UNKNOWN;
    }
    return verdict;
}

static DeploymentVerdict judge_redis(const DeploymentQuery *query)
{
    g_autoptr(Pb__Progress) theirs = NULL;
    if (!progress_load(query->journal, 0, &theirs, NULL) || theirs == NULL || theirs->n_nodes == 0)
        return DEPLOYMENT_UNKNOWN;
    RedisConfig redis = query->config->redis;
    redis.timeout = MIN(redis.timeout, REDIS_PATIENCE);
    g_autoptr(Router) router = router_new(&redis, NULL);
    g_autoptr(Topology) topology = router_await(router, NULL);
    if (topology == NULL)
        return DEPLOYMENT_UNKNOWN;
    g_autoptr(NodeConnections) connections = node_connections_new(&redis);
    DeploymentVerdict verdict = DEPLOYMENT_FOREIGN;
    for (size_t i = 0; i < topology_count(topology) && verdict != DEPLOYMENT_OURS; i++) {
        RedisConnection *node = node_connections_get(connections, topology_node(topology, i), NULL);
        DeploymentVerdict here =
            node != NULL ? compare_node(redis_identity(node), theirs) : DEPLOYMENT_UNKNOWN;
        verdict = MIN(verdict, here);
    }
    return verdict;
}

static DeploymentVerdict judge_once(const DeploymentQuery *query, const char **difference)
{
    bool has_others[2];
    for (Role role = ROLE_TAIL; role <= ROLE_APPLY; role++) {
        unsigned count = 0;
        if (!journal_count_claims(query->journal, role, &count, NULL))
            return DEPLOYMENT_UNKNOWN;
        has_others[role] = count > query->has_claimed[role];
    }
    if (!has_others[ROLE_TAIL] && !has_others[ROLE_APPLY])
        return DEPLOYMENT_OURS;
    DeploymentVerdict source = judge_source(query);
    *difference = "their MySQL has no history in common with this one";
    if (source == DEPLOYMENT_FOREIGN || !query->uses_redis || !has_others[ROLE_APPLY])
        return source;
    DeploymentVerdict redis = judge_redis(query);
    *difference = "their Redis has no server in common with this one";
    return MAX(source, redis);
}

DeploymentVerdict deployment_judge(const DeploymentQuery *query, int64_t patience, GError **error)
{
    if (query->config->kafka.brokers == NULL)
        return DEPLOYMENT_OURS;
    const char *difference = NULL;
    for (int64_t deadline = clock_now() + patience;; g_usleep(POLL_INTERVAL)) {
        DeploymentVerdict verdict = judge_once(query, &difference);
        if (verdict != DEPLOYMENT_FOREIGN)
            return verdict;
        if (clock_now() >= deadline)
            break;
    }
    error_config(error,
                 "other processes are running under the name \"%s\" on this Kafka, and %s; give "
                 "each deployment its own `name`, or if this one replaces them, stop them first",
                 query->config->name, difference);
    return DEPLOYMENT_FOREIGN;
}
