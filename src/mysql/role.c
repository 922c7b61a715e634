/* Which server is the source, and whether it still is. */
#include "cachetail/mysql/server.h"

#include "cachetail/base/error.h"

#include <stdatomic.h>

#define CONFIRM_INTERVAL (5 * SECOND)
/* How often a single host is asked whether it is read-only. Once it has become so, its name is
 * likely to move, and is checked as often for HURRY_TIME. */
#define ASK_INTERVAL (500 * MILLISECOND)
#define HURRY_TIME MINUTE
#define LONGEST_SEARCH (3 * SECOND)

/* When one thread finds another source than the last, every connection of the process is checked
 * before its next use. Otherwise a lookup or a refresh could ask the old one about the new one's
 * change. */
static _Atomic unsigned last_source;
static _Atomic int64_t moved_at;

/* ---- What a server does ---- */

typedef enum {
    REPLICATION_NONE,
    REPLICATION_BROKEN, /* one of its threads runs, but changes do not get through */
    REPLICATION_FLOWING,
} ReplicationState;

/* MariaDB shows its replica status only with a further privilege. */
static bool read_mariadb_replication(Server *server, ReplicationState *state, GError **error)
{
    g_autoptr(SqlResult) row = sql_query(server->sql, error,
                                         "SELECT SUM(COMMAND = 'Slave_IO' AND STATE NOT LIKE "
                                         "'%%onnect%%') FROM information_schema.PROCESSLIST");
    g_autoptr(SqlResult) status =
        row != NULL ? server_status(server, "'Slaves_running'", error) : NULL;
    if (status != NULL && sql_number(status, 0, 1) > 0)
        *state = sql_number(row, 0, 0) > 0 ? REPLICATION_FLOWING : REPLICATION_BROKEN;
    return status != NULL;
}

static bool read_replication(Server *server, ReplicationState *state, GError **error)
{
    *state = REPLICATION_NONE;
    if (server->flavor == FLAVOR_MARIADB)
        return read_mariadb_replication(server, state, error);
    g_autoptr(SqlResult) rows = server_replica_status(server, error);
    for (size_t i = 0; rows != NULL && i < rows->row_count; i++) {
        const char *receiver =
            server_channel_text(rows, i, "Replica_IO_Running", "Slave_IO_Running");
        const char *applier =
            server_channel_text(rows, i, "Replica_SQL_Running", "Slave_SQL_Running");
        if (g_str_equal(receiver, "Yes") && g_str_equal(applier, "Yes"))
            *state = REPLICATION_FLOWING;
        else if (!g_str_equal(receiver, "No"))
            *state = MAX(*state, REPLICATION_BROKEN);
    }
    return rows != NULL;
}

static bool check_logging(const Server *server, ReplicationState state, GError **error)
{
    return server->logs_applied || state == REPLICATION_NONE ||
           error_config(error,
                        "MySQL %s is a replica that leaves its source's changes out of its "
                        "binlog; name the source in mysql.host, or set log_slave_updates = ON",
                        sql_label(server->sql));
}

/* From MariaDB 12 on, read_only is one of several words, and no number. */
static bool ask_read_only(Server *server, GError **error)
{
    g_autoptr(SqlResult) row =
        sql_query(server->sql, error, "SELECT @@GLOBAL.read_only, @@GLOBAL.innodb_read_only");
    if (row == NULL)
        return false;
    const char *mode = sql_text(row, 0, 0);
    bool is_read_only =
        !(g_str_equal(mode, "0") || g_str_equal(mode, "OFF")) || sql_number(row, 0, 1) != 0;
    server->asked_at = clock_now();
    if (is_read_only && !server->is_read_only)
        server->hurries_until = server->asked_at + HURRY_TIME;
    server->is_read_only = is_read_only;
    return true;
}

static bool check_galera(Server *server, GError **error)
{
    g_autoptr(SqlResult) rows =
        server_status(server, "'wsrep_cluster_status', 'wsrep_ready'", error);
    if (rows == NULL)
        return false;
    return (g_str_equal(sql_value_of(rows, "wsrep_cluster_status"), "Primary") &&
            g_str_equal(sql_value_of(rows, "wsrep_ready"), "ON")) ||
           error_fail(error, "MySQL %s is not in a part of its Galera cluster that has a quorum",
                      sql_label(server->sql));
}

/* A primary that is cut off stays one, and is not read-only. */
static bool check_group(Server *server, GError **error)
{
    g_autoptr(SqlResult) row =
        sql_query(server->sql, error,
                  "SELECT SUM(MEMBER_ID = @@GLOBAL.server_uuid AND MEMBER_STATE = 'ONLINE'), "
                  "2 * SUM(MEMBER_STATE <> 'UNREACHABLE') > COUNT(*) FROM "
                  "performance_schema.replication_group_members");
    const char *label = sql_label(server->sql);
    if (row == NULL && sql_was_refused(server->sql)) {
        g_clear_error(error);
        return error_config(error,
                            "MySQL %s does not show whether its group has a quorum; GRANT SELECT "
                            "ON performance_schema.replication_group_members to mysql.user",
                            label);
    }
    if (row == NULL)
        return false;
    if (sql_number(row, 0, 0) == 0)
        return error_fail(
            error,
            "MySQL %s is not online in the group that its group_replication_group_name names",
            label);
    return sql_number(row, 0, 1) != 0 ||
           error_fail(error, "MySQL %s is not in a part of its group that has a quorum", label);
}

bool server_check_role(Server *server, GError **error)
{
    if ((server->cluster_kind == CLUSTER_GALERA && !check_galera(server, error)) ||
        (server->cluster_kind == CLUSTER_GROUP && !check_group(server, error)) ||
        !ask_read_only(server, error))
        return false;
    bool needs_replication = server->is_read_only && server->cluster_kind == CLUSTER_NONE;
    if (server->logs_applied && !needs_replication)
        return true;
    ReplicationState state = REPLICATION_NONE;
    if (!read_replication(server, &state, error) || !check_logging(server, state, error))
        return false;
    return !needs_replication || state == REPLICATION_FLOWING ||
           error_fail(error,
                      "MySQL %s is read-only and is not replicating, so the writes may be going "
                      "elsewhere; name the source in mysql.host",
                      sql_label(server->sql));
}

bool server_measure_lag(Server *server, int64_t *lag, GError **error)
{
    *lag = 0;
    if (!server->is_read_only || server->cluster_kind != CLUSTER_NONE)
        return true;
    bool mariadb = server->flavor == FLAVOR_MARIADB;
    g_autoptr(SqlResult) rows =
        mariadb
            ? sql_query(server->sql, error,
                        "SELECT GREATEST(TIME, 0) + 1 FROM information_schema.PROCESSLIST WHERE "
                        "COMMAND IN "
                        "('Slave_SQL', 'Slave_worker') AND STATE NOT LIKE 'Slave has read all%%' "
                        "AND STATE NOT LIKE 'Waiting for work%%'")
            : server_replica_status(server, error);
    for (size_t i = 0; rows != NULL && i < rows->row_count; i++) {
        const char *behind = mariadb ? sql_text(rows, i, 0)
                                     : server_channel_text(rows, i, "Seconds_Behind_Source",
                                                           "Seconds_Behind_Master");
        bool has_all =
            !mariadb &&
            g_str_equal(server_channel_text(rows, i, "Read_Source_Log_Pos", "Read_Master_Log_Pos"),
                        server_channel_text(rows, i, "Exec_Source_Log_Pos", "Exec_Master_Log_Pos"));
        int64_t seconds = g_ascii_strtoll(behind, NULL, 10) + (mariadb || has_all ? 0 : 1);
        *lag = MAX(*lag, seconds * SECOND);
    }
    return rows != NULL;
}

static bool check_writable(const Server *server, GError **error)
{
    return !server->is_read_only ||
           error_fail(error, "MySQL %s is read-only", sql_label(server->sql));
}

bool server_takes_writes(Server *server, GError **error)
{
    return ask_read_only(server, error) && check_writable(server, error) &&
           server_check_role(server, error);
}

static bool check_kind_of_binlog(const Server *server, GError **error)
{
    static const char *const others[] = {"TiDB", "Vitess"};
    const char *label = sql_label(server->sql);
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        if (strstr(server_variable(server, "version"), others[i]) != NULL)
            return error_config(error,
                                "MySQL %s is %s, whose changes cachetail cannot follow; mysql.host "
                                "must be a MySQL or MariaDB server that writes its own binlog",
                                label, others[i]);
    /* From MariaDB 12.3. That log has neither file offsets nor rotate events. */
    const char *engine = server_variable(server, "binlog_storage_engine");
    return *engine == '\0' ||
           error_config(error,
                        "MySQL %s has binlog_storage_engine = %s, and cachetail cannot follow a "
                        "binlog that an engine keeps; remove that from its option file and restart "
                        "it, or follow a replica that writes binlog files",
                        label, engine);
}

bool server_check_binlog(Server *server, GError **error)
{
    if (!check_kind_of_binlog(server, error))
        return false;
    const char *label = sql_label(server->sql), *format = server_variable(server, "binlog_format");
    if (!g_str_equal(server_variable(server, "log_bin"), "ON"))
        return error_config(error,
                            "MySQL %s writes no binlog; add `log_bin`, `binlog_format = ROW` and "
                            "a `server_id` to its option file, and restart it",
                            label);
    /* A server that no longer has the variable logs only rows. */
    if (*format != '\0' && !g_str_equal(format, "ROW"))
        return error_config(error,
                            "MySQL %s has binlog_format = %s, and ROW is needed; run SET GLOBAL "
                            "binlog_format = 'ROW', and add `binlog_format = ROW` to its option "
                            "file",
                            label, format);
    ReplicationState state = REPLICATION_NONE;
    return server->logs_applied ||
           (read_replication(server, &state, error) && check_logging(server, state, error));
}

/* ---- Where the names lead ---- */

static Server *pick_source(const MysqlConfig *config, GError **error)
{
    if (config->hosts.count == 1)
        return server_connect(config, &config->hosts.items[0], error);

    g_autoptr(GString) reasons = g_string_new("no candidate in mysql.host takes writes");
    for (size_t i = 0; i < config->hosts.count; i++) {
        g_autoptr(GError) reason = NULL;
        g_autoptr(Server) server = server_connect(config, &config->hosts.items[i], &reason);
        if (server != NULL && server_takes_writes(server, &reason))
            return g_steal_pointer(&server);
        g_string_append_printf(reasons, "; %s", reason->message);
    }
    error_fail(error, "%s", reasons->str);
    return NULL;
}

/* The server with that identity, if the name that has led to `other` balances over it too, and it
 * is no worse a source. */
static Server *find_beside(const MysqlConfig *config, const Server *other, const char *identity)
{
    int64_t deadline = clock_now() + LONGEST_SEARCH;
    for (int tries = 0; tries < SERVER_MOST_TRIES && clock_now() < deadline; tries++) {
        g_autoptr(Server) server = server_connect(config, other->endpoint, NULL);
        if (server == NULL || !g_str_equal(server->identity, identity))
            continue;
        bool will_do =
            server_check_role(server, NULL) && (!server->is_read_only || other->is_read_only);
        return will_do ? g_steal_pointer(&server) : NULL;
    }
    return NULL;
}

/* The later candidate with that identity, if it takes writes in the same cluster as `first`. */
static Server *find_peer(const MysqlConfig *config, const Server *first, const char *identity)
{
    /* Only there does the choice matter: GTIDs lead from one member of a group to another. */
    if (first->cluster == NULL || !g_str_has_prefix(identity, first->cluster))
        return NULL;
    for (const Endpoint *next = first->endpoint + 1;
         next < config->hosts.items + config->hosts.count; next++) {
        g_autoptr(Server) server = server_connect(config, next, NULL);
        if (server != NULL && g_str_equal(server->identity, identity))
            return server_takes_writes(server, NULL) ? g_steal_pointer(&server) : NULL;
    }
    return NULL;
}

Server *server_connect_followed(const MysqlConfig *config, const Position *followed, GError **error)
{
    g_autoptr(Server) server = pick_source(config, error);
    if (server == NULL)
        return NULL;
    if (followed != NULL && !g_str_equal(server->identity, followed->server)) {
        Server *better = config->hosts.count == 1 ? find_beside(config, server, followed->server)
                                                  : find_peer(config, server, followed->server);
        if (better != NULL) {
            server_close(server);
            server = better;
        }
    }
    unsigned source = g_str_hash(server->instance);
    if (atomic_exchange(&last_source, source) != source)
        moved_at = server->confirmed_at = clock_now();
    return server_catch_up(server, error) ? g_steal_pointer(&server) : NULL;
}

Server *server_connect_source(const MysqlConfig *config, GError **error)
{
    return server_connect_followed(config, NULL, error);
}

/* A name that leads nowhere is no reason to give up a connection that works. */
static bool check_name(const Server *server, const MysqlConfig *config, GError **error)
{
    g_autoptr(Server) other = server_connect(config, server->endpoint, NULL);
    if (other == NULL || g_str_equal(other->instance, server->instance))
        return true;
    g_autoptr(Server) again = find_beside(config, other, server->identity);
    return (again != NULL && g_str_equal(again->instance, server->instance)) ||
           error_fail(error, "MySQL %s leads to another server now", sql_label(server->sql));
}

bool server_confirm_source(Server *server, const MysqlConfig *config, GError **error)
{
    int64_t now = clock_now();
    bool has_choice = config->hosts.count > 1;
    if ((has_choice || now >= server->asked_at + ASK_INTERVAL) && !ask_read_only(server, error))
        return false;
    if (has_choice && !check_writable(server, error))
        return false;
    int64_t interval = now < server->hurries_until ? ASK_INTERVAL : CONFIRM_INTERVAL;
    if (now < server->confirmed_at + interval && server->confirmed_at >= moved_at)
        return true;
    if ((has_choice && !server_check_role(server, error)) || !check_name(server, config, error))
        return false;
    server->confirmed_at = clock_now();
    return true;
}
