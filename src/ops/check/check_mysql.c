/* The source, the other candidates for it, and the replicas. */
#include "cachetail/base/error.h"
#include "cachetail/mysql/dump.h"
#include "cachetail/mysql/replica_set.h"
#include "cachetail/mysql/view.h"
#include "checker.h"

#define SHORT_RETENTION DAY

static const char *subject_of(const Endpoint *endpoint)
{
    return report_text("MySQL %s", endpoint->label);
}

static bool can_dump(const MysqlConfig *config, Server *server, GError **error)
{
    /* An account that may not ask for the end can still be tried on the log's start. */
    g_autoptr(Position) from = server_end(server, NULL);
    if (from == NULL)
        from = position_new(server->flavor, server->identity, "", FIRST_EVENT_OFFSET);
    g_autoptr(Dump) dump = dump_open(config, server, from, SQL_TIMEOUT, error);
    Bytes event;
    return dump != NULL && dump_next(dump, &event, error);
}

/* Takes the error of an attempt that needed the grant. */
static bool check_grant(Checker *checker, Server *server, const char *grant, const char *purpose,
                        GError **attempt)
{
    g_autoptr(GError) error = g_steal_pointer(attempt);
    const char *subject = subject_of(server->endpoint);
    if (error_is_config(error)) {
        g_autofree char *account = read_current_account(server);
        const char *fix = report_text("GRANT %s ON *.* TO %s;", grant, account);
        report_add(checker->report, FINDING(LEVEL_WRONG, subject, "grant", fix),
                   "the account lacks %s, which is needed to %s", grant, purpose);
    } else if (error != NULL) {
        report_error(checker->report, subject, "grant", error);
    }
    return error == NULL;
}

/* Grants are tried rather than read, since they may come through roles. SELECT is tried on each
 * table. */
static bool check_grants(Checker *checker, Server *server)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SqlResult) status = server_binlog_status(server, &error);
    bool all = check_grant(checker, server, "REPLICATION CLIENT", "find the binlog's end", &error);
    if (g_str_equal(server_variable(server, "log_bin"), "ON"))
        can_dump(&checker->config->mysql, server, &error);
    all &= check_grant(checker, server, "REPLICATION SLAVE", "read the binlog", &error);
    server_try_process(server, &error);
    all &= check_grant(checker, server, "PROCESS", "see commits that are held up, and replicas",
                       &error);
    return all;
}

static void warn_of_retention(Checker *checker, Server *server, int64_t kept, const char *fix)
{
    g_autofree char *text = duration_format(kept);
    const char *subject = subject_of(server->endpoint);
    if (kept < SHORT_RETENTION)
        report_add(checker->report, FINDING(LEVEL_WARNING, subject, "retention", fix),
                   "the binlog's retention is only %s: if cachetail is down for longer, it must "
                   "sweep every mapping",
                   text);
}

static void check_retention(Checker *checker, Server *server)
{
    g_autoptr(SqlResult) rds = sql_query(
        server->sql, NULL,
        "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'");
    const char *seconds = server_variable(server, "binlog_expire_logs_seconds");
    int64_t kept = g_ascii_strtoll(seconds, NULL, 10) * SECOND;
    if (kept == 0)
        kept = (int64_t)(g_ascii_strtod(server_variable(server, "expire_logs_days"), NULL) * DAY);
    if (rds != NULL && rds->row_count > 0)
        warn_of_retention(checker, server, (int64_t)MIN(sql_number(rds, 0, 0), 24) * HOUR,
                          "CALL mysql.rds_set_configuration('binlog retention hours', 72);");
    else if (kept > 0)
        warn_of_retention(checker, server, kept,
                          *seconds != '\0'
                              ? "SET GLOBAL binlog_expire_logs_seconds = 259200; and the same in "
                                "the option file"
                              : "SET GLOBAL expire_logs_days = 3; and the same in the option file");
}

static void check_candidate(Checker *checker, Server *server, bool is_source)
{
    const char *subject = subject_of(server->endpoint);
    g_autoptr(GError) error = NULL;
    report_add(checker->report, FINDING(LEVEL_OK, subject, "login"), "%s, version %s",
               is_source ? "the source" : "a candidate for the source",
               server_variable(server, "version"));
    bool granted = check_grants(checker, server);
    if (server_check_binlog(server, &error) && (!is_source || server_check_role(server, &error)) &&
        granted)
        report_add(checker->report, FINDING(LEVEL_OK, subject, "binlog"),
                   "it writes a row binlog, and the account may read it");
    else if (error != NULL && (granted || !sql_was_refused(server->sql)))
        report_error(checker->report, subject, "binlog", error);
    check_retention(checker, server);
    bool is_galera = server->cluster_kind == CLUSTER_GALERA;
    if (is_galera && !server->logs_applied)
        report_add(checker->report,
                   FINDING(LEVEL_WRONG, subject, "binlog",
                           .fix = "add `log_slave_updates` to its option file, and restart it"),
                   "this Galera node leaves the other nodes' writes out of its binlog, so each of "
                   "them sweeps every mapping");
    if (!server->has_gtids && is_galera && server->flavor == FLAVOR_MARIADB)
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, subject, "no-gtids",
                           .fix = "set `wsrep_gtid_mode = ON`, one `wsrep_gtid_domain_id` for the "
                                  "cluster, and another `gtid_domain_id` on each node"),
                   "this Galera node numbers its GTIDs for itself, so a move to another node "
                   "sweeps every mapping");
    else if (!server->has_gtids)
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, subject, "no-gtids",
                           .fix = "set `gtid_mode = ON` and `enforce_gtid_consistency = ON`"),
                   "GTIDs are off, so nothing shows when a commit is visible: the promise rests on "
                   "the process list and `settle`, and a failover sweeps every mapping");
}

static Server *connect_to(Checker *checker, const Endpoint *endpoint)
{
    g_autoptr(GError) error = NULL;
    Server *server = server_connect(&checker->config->mysql, endpoint, &error);
    if (server == NULL)
        report_error(checker->report, subject_of(endpoint), "login", error);
    return server;
}

static bool is_peer(const Server *server, const Server *source)
{
    return server->cluster != NULL && g_strcmp0(server->cluster, source->cluster) == 0;
}

static void find_source(Checker *checker)
{
    const MysqlConfig *config = &checker->config->mysql;
    for (size_t i = 0; i < config->hosts.count; i++) {
        g_autoptr(Server) server = connect_to(checker, &config->hosts.items[i]);
        if (server == NULL)
            continue;
        bool takes_writes = config->hosts.count == 1 || server_takes_writes(server, NULL);
        check_candidate(checker, server, takes_writes && checker->source == NULL);
        if (takes_writes && checker->source == NULL)
            checker->source = g_steal_pointer(&server);
        else if (takes_writes && !is_peer(server, checker->source))
            report_add(checker->report,
                       FINDING(LEVEL_WARNING, subject_of(server->endpoint), "two-sources",
                               .fix = "SET GLOBAL read_only = ON; on all but the source"),
                       "it takes writes too, but only the first such candidate is followed");
    }
    if (checker->source == NULL && config->hosts.count > 1)
        report_add(checker->report,
                   FINDING(LEVEL_FAILED, "MySQL", "no-source", .fix = "add the source to the list"),
                   "no candidate in mysql.host takes writes");
}

static void check_replica(Checker *checker, Server *replica, const Position *end)
{
    const char *subject = subject_of(replica->endpoint);
    g_autoptr(GError) error = NULL;
    bool blind = false;
    if (!replica_is_blind(replica, end, &blind, &error)) {
        check_grant(checker, replica, "REPLICATION CLIENT", "see how far it has come", &error);
        return;
    }
    g_autofree char *delay = duration_format(checker->config->mysql.blind_replica_delay);
    if (blind)
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, subject, "blind-replica",
                           .fix = "keep mysql.blind_replica_delay above its worst lag"),
                   "this replica gives no sign of what it shows, so it is assumed to be %s behind",
                   delay);
    else
        report_add(checker->report, FINDING(LEVEL_OK, subject, "replica"),
                   "a replica whose progress can be followed");
}

/* Returns how many of its servers are other members of the source's cluster. */
static size_t check_entry(Checker *checker, const Endpoint *entry, const Position *end)
{
    g_autoptr(ReplicaSet) set = replica_set_new(&checker->config->mysql, entry);
    g_autoptr(GError) error = NULL;
    const GPtrArray *replicas = replica_set_connect(set, &error);
    if (replicas == NULL)
        report_error(checker->report, subject_of(entry), "login", error);
    else if (replicas->len == 0)
        report_add(checker->report, FINDING(LEVEL_OK, subject_of(entry), "replica"),
                   "the source has no replica in this network now");
    size_t members = 0;
    for (size_t i = 0; replicas != NULL && end != NULL && i < replicas->len; i++) {
        Server *replica = replicas->pdata[i];
        check_replica(checker, replica, end);
        if (is_peer(replica, checker->source) &&
            !g_str_equal(replica->instance, checker->source->instance))
            members++;
    }
    return members;
}

static void check_unlisted(Checker *checker)
{
    g_auto(GStrv) unlisted = replicas_find_unlisted(&checker->config->mysql, checker->source, NULL);
    if (unlisted == NULL || *unlisted == NULL)
        return;
    g_autofree char *names = g_strjoinv(", ", unlisted);
    g_autofree char *delay = duration_format(checker->config->last_delay);
    report_add(checker->report,
               FINDING(LEVEL_WARNING, subject_of(checker->source->endpoint), "unlisted-replica",
                       .fix = "add those that applications read, or their network, to "
                              "mysql.replicas; if none is read, write replicas = [];"),
               "mysql.replicas does not cover all the replicas that are attached (%s): a key that "
               "is cached from one that lags by more than %s can stay stale",
               names, delay);
}

/* `listed` is the number of its other members in mysql.replicas. */
static void check_members(Checker *checker, size_t listed)
{
    Server *source = checker->source;
    g_autoptr(SqlResult) row =
        source->cluster_kind == CLUSTER_GALERA
            ? server_status(source, "'wsrep_cluster_size'", NULL)
            : sql_query(source->sql, NULL,
                        "SELECT '', COUNT(*) FROM performance_schema.replication_group_members");
    size_t members = row != NULL ? sql_number(row, 0, 1) : 0;
    if (members > listed + 1)
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, subject_of(source->endpoint), "unlisted-member",
                           .fix = "add each one that applications read to mysql.replicas"),
                   "mysql.replicas lacks %zu of the cluster's other members: a key that is cached "
                   "from one that lags can stay stale",
                   members - listed - 1);
}

void check_mysql(Checker *checker)
{
    find_source(checker);
    g_autoptr(Position) end = checker->source != NULL ? server_end(checker->source, NULL) : NULL;
    const Endpoints *replicas = &checker->config->mysql.replicas;
    size_t members = 0;
    for (size_t i = 0; i < replicas->count; i++)
        members += check_entry(checker, &replicas->items[i], end);
    if (end == NULL)
        return;
    check_unlisted(checker);
    if (checker->source->cluster != NULL)
        check_members(checker, members);
    checker->binlog = server_binlog_status(checker->source, NULL);
}
