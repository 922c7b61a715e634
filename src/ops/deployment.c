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

/* By "RUN_ID/REPLID[/DB]". A server's master_replid may change. */
static bool is_same_database(const char *a, const char *b)
{
    g_auto(GStrv) left = g_strsplit(a, "/", 3);
    g_auto(GStrv) right = g_strsplit(b, "/", 3);
    return g_strv_length(left) >= 2 && g_strv_length(right) >= 2 &&
           g_str_equal(left[0], right[0]) && g_strcmp0(left[2], right[2]) == 0;
}

/* The identity of each node that the file leads to now: "" if it is down, and HIDDEN_IDENTITY if it
 * does not say. NULL if the nodes cannot be found. */
static GStrv identify_nodes(const Config *config)
{
    RedisConfig redis = config->redis;
    redis.timeout = MIN(redis.timeout, REDIS_PATIENCE);
    g_autoptr(Router) router = router_new(&redis, NULL);
    g_autoptr(Topology) topology = router_await(router, NULL);
    if (topology == NULL)
        return NULL;
    g_autoptr(NodeConnections) connections = node_connections_new(&redis);
    GStrv identities = g_new0(char *, topology_count(topology) + 1);
    for (size_t i = 0; i < topology_count(topology); i++) {
        RedisConnection *node = node_connections_get(connections, topology_node(topology, i), NULL);
        identities[i] = node == NULL                              ? g_strdup("")
                        : redis_identity(node)->run_id[0] == '\0' ? g_strdup(HIDDEN_IDENTITY)
                                                                  : redis_describe_identity(node);
    }
    return identities;
}

static bool is_hidden(const char *identity)
{
    return g_str_has_prefix(identity, HIDDEN_IDENTITY);
}

/* A server that is down, or hides who it is, may be any of the other side's. */
static DeploymentVerdict compare_node(const char *ours, const Pb__NodeProgress *theirs)
{
    if (is_hidden(ours) || is_hidden(theirs->identity) || is_same_database(ours, theirs->identity))
        return DEPLOYMENT_OURS;
    bool is_down = ours[0] == '\0' || theirs->identity[0] == '\0' || theirs->error[0] != '\0';
    return is_down ? DEPLOYMENT_UNKNOWN : DEPLOYMENT_FOREIGN;
}

static DeploymentVerdict judge_redis(const DeploymentQuery *query)
{
    g_autoptr(Pb__Progress) theirs = NULL;
    if (!progress_load(query->journal, 0, &theirs, NULL) || theirs == NULL || theirs->n_nodes == 0)
        return DEPLOYMENT_UNKNOWN;
    g_auto(GStrv) ours = identify_nodes(query->config);
    DeploymentVerdict verdict = ours != NULL ? DEPLOYMENT_FOREIGN : DEPLOYMENT_UNKNOWN;
    for (size_t i = 0; ours != NULL && ours[i] != NULL; i++) {
        for (size_t j = 0; j < theirs->n_nodes; j++) {
            DeploymentVerdict here = compare_node(ours[i], theirs->nodes[j]);
            verdict = MIN(verdict, here);
        }
    }
    return verdict;
}

bool deployment_confirm_redis(const Config *config, const Proof *proof, GError **error)
{
    bool is_vouched_for = !proof_has_other_names(proof);
    if (is_vouched_for && redis_goes_by_name(&config->redis))
        return true;
    g_auto(GStrv) ours = identify_nodes(config);
    g_autoptr(GList) proved = g_hash_table_get_values(proof_servers(proof));
    bool is_confirmed = ours != NULL || is_vouched_for;
    for (size_t i = 0; is_confirmed && ours != NULL && ours[i] != NULL; i++) {
        is_confirmed = is_vouched_for && (ours[i][0] == '\0' || is_hidden(ours[i]));
        for (const GList *link = proved; link != NULL; link = link->next)
            is_confirmed |= is_same_database(ours[i], link->data);
    }
    return is_confirmed ||
           error_fail(
               error,
               is_vouched_for
                   ? "the service has yet to follow Redis to its present servers"
                   : "the service is not shown to use the Redis that the file names; reload it");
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
                 "each deployment its own `name` and each of its caches its own `target`, or if "
                 "this one replaces them, stop them first",
                 query->config->name, difference);
    return DEPLOYMENT_FOREIGN;
}
