#include "cachetail/mysql/server.h"

#include "cachetail/base/error.h"

static const char variable_names[] =
    "'version', 'server_id', 'server_uuid', 'read_only', 'innodb_read_only', 'gtid_mode', "
    "'lower_case_table_names', 'log_bin', 'log_slave_updates', 'log_replica_updates', "
    "'binlog_format', 'binlog_row_image', 'binlog_row_metadata', 'binlog_expire_logs_seconds', "
    "'expire_logs_days', 'innodb_native_foreign_keys', 'hostname', 'port', 'wsrep_on', "
    "'wsrep_provider', 'wsrep_gtid_mode', 'wsrep_gtid_domain_id', 'gtid_domain_id', "
    "'group_replication_group_name', 'group_replication_single_primary_mode', "
    "'binlog_storage_engine'";

static unsigned parse_version(const char *text)
{
    unsigned version = 0;
    for (int part = 0; part < 3; part++) {
        char *rest = NULL;
        version = version * 100 + (unsigned)g_ascii_strtoull(text, &rest, 10);
        text = *rest == '.' ? rest + 1 : rest;
    }
    return version;
}

static bool is_on(const Server *server, const char *variable)
{
    return g_str_equal(server_variable(server, variable), "ON");
}

static const char *id_variable(const Server *server)
{
    return server->flavor == FLAVOR_MARIADB ? "server_id" : "server_uuid";
}

static bool join_galera(Server *server, GError **error)
{
    g_autoptr(SqlResult) rows = server_status(server, "'wsrep_local_state_uuid'", error);
    if (rows == NULL)
        return false;
    server->cluster_kind = CLUSTER_GALERA;
    server->cluster = g_strdup(sql_text(rows, 0, 1));
    if (server->flavor == FLAVOR_MYSQL)
        return true;
    /* The nodes often share a server_id. Unless the cluster has a domain of its own, each numbers
     * the GTIDs for itself. */
    g_free(server->identity);
    server->identity =
        g_strdup_printf("%s/%s:%s", server->cluster, server_variable(server, "hostname"),
                        server_variable(server, "port"));
    server->has_gtids = is_on(server, "wsrep_gtid_mode") &&
                        !g_str_equal(server_variable(server, "wsrep_gtid_domain_id"),
                                     server_variable(server, "gtid_domain_id"));
    return true;
}

Server *server_connect(const MysqlConfig *config, const Endpoint *endpoint, GError **error)
{
    g_autoptr(Server) server = g_new0(Server, 1);
    server->endpoint = endpoint;
    server->asked_at = server->confirmed_at = clock_now();
    server->sql = sql_connect(config, endpoint, SQL_TIMEOUT, error);
    if (server->sql == NULL)
        return NULL;
    server->variables = sql_query(
        server->sql, error, "SHOW GLOBAL VARIABLES WHERE Variable_name IN (%s)", variable_names);
    if (server->variables == NULL)
        return NULL;

    const char *version = server_variable(server, "version");
    bool mariadb = strstr(version, "MariaDB") != NULL;
    server->flavor = mariadb ? FLAVOR_MARIADB : FLAVOR_MYSQL;
    server->version = parse_version(version);
    server->identity = g_strdup(server_variable(server, id_variable(server)));
    server->instance =
        g_strdup_printf("%s %s:%s", server->identity, server_variable(server, "hostname"),
                        server_variable(server, "port"));
    server->has_gtids = mariadb || is_on(server, "gtid_mode");
    server->logs_applied =
        is_on(server, "log_slave_updates") || is_on(server, "log_replica_updates");
    server->folds_names = !g_str_equal(server_variable(server, "lower_case_table_names"), "0");
    server->is_read_only = !g_str_equal(server_variable(server, "read_only"), "OFF") ||
                           is_on(server, "innodb_read_only");

    const char *group = server_variable(server, "group_replication_group_name");
    if (*group != '\0') {
        server->cluster_kind = CLUSTER_GROUP;
        server->cluster = g_strdup(group);
    }
    bool is_galera = is_on(server, "wsrep_on") &&
                     !g_str_equal(server_variable(server, "wsrep_provider"), "none");
    return !is_galera || join_galera(server, error) ? g_steal_pointer(&server) : NULL;
}

Server *server_connect_again(const MysqlConfig *config, const Server *server, GError **error)
{
    for (int tries = 0; tries < SERVER_MOST_TRIES; tries++) {
        g_autoptr(Server) other = server_connect(config, server->endpoint, error);
        if (other == NULL || g_str_equal(other->instance, server->instance))
            return g_steal_pointer(&other);
    }
    error_fail(error, "MySQL %s leads to another server now", sql_label(server->sql));
    return NULL;
}

void server_close(Server *server)
{
    if (server == NULL)
        return;
    sql_close(server->sql);
    sql_result_free(server->variables);
    g_free(server->identity);
    g_free(server->instance);
    g_free(server->cluster);
    g_free(server);
}

const char *server_variable(const Server *server, const char *name)
{
    return sql_value_of(server->variables, name);
}

bool server_is_reached_by(const Server *server, Sql *sql, bool *is_same, GError **error)
{
    g_autoptr(SqlResult) row = sql_query(
        sql, error, "SELECT CONCAT(@@GLOBAL.%s, ' ', @@GLOBAL.hostname, ':', @@GLOBAL.port)",
        id_variable(server));
    *is_same = row != NULL && g_str_equal(sql_text(row, 0, 0), server->instance);
    return row != NULL;
}

bool server_try_process(Server *server, GError **error)
{
    return sql_execute(server->sql, error, "SELECT * FROM information_schema.INNODB_CMP");
}

SqlResult *server_status(Server *server, const char *names, GError **error)
{
    return sql_query(server->sql, error, "SHOW GLOBAL STATUS WHERE Variable_name IN (%s)", names);
}

static bool is_mysql_since(const Server *server, unsigned version)
{
    return server->flavor == FLAVOR_MYSQL && server->version >= version;
}

SqlResult *server_binlog_status(Server *server, GError **error)
{
    return sql_query(server->sql, error, "SHOW %s STATUS",
                     is_mysql_since(server, 80200) ? "BINARY LOG" : "MASTER");
}

SqlResult *server_replica_status(Server *server, GError **error)
{
    return sql_query(server->sql, error, "SHOW %s STATUS",
                     is_mysql_since(server, 80022) ? "REPLICA" : "SLAVE");
}

const char *server_channel_text(const SqlResult *rows, size_t row, const char *name,
                                const char *older_name)
{
    return sql_text(rows, row, MIN(sql_field_index(rows, name), sql_field_index(rows, older_name)));
}

bool server_add_channels(Server *server, GPtrArray *positions, GError **error)
{
    g_autoptr(SqlResult) rows = server_replica_status(server, error);
    for (size_t i = 0; rows != NULL && i < rows->row_count; i++) {
        const char *offset =
            server_channel_text(rows, i, "Exec_Source_Log_Pos", "Exec_Master_Log_Pos");
        g_ptr_array_add(positions,
                        position_new(FLAVOR_MYSQL,
                                     server_channel_text(rows, i, "Source_UUID", "Master_UUID"),
                                     server_channel_text(rows, i, "Relay_Source_Log_File",
                                                         "Relay_Master_Log_File"),
                                     g_ascii_strtoull(offset, NULL, 10)));
    }
    return rows != NULL;
}

bool server_catch_up(Server *server, GError **error)
{
    /* A group's single primary has it all, and waiting costs each SELECT a message to the group. */
    bool may_lag = server->is_read_only || !is_on(server, "group_replication_single_primary_mode");
    const char *setting = NULL;
    if (server->cluster_kind == CLUSTER_GALERA)
        setting = "wsrep_sync_wait = 1";
    else if (server->cluster_kind == CLUSTER_GROUP && may_lag && is_mysql_since(server, 80014))
        setting = "group_replication_consistency = 'BEFORE'";
    /* A SELECT of no table does not wait. */
    return setting == NULL ||
           (sql_execute(server->sql, error, "SET SESSION %s", setting) &&
            sql_execute(server->sql, error, "SELECT 1 FROM information_schema.ENGINES LIMIT 1"));
}

bool server_restrict(Server *server, int64_t limit, GError **error)
{
    bool mariadb = server->flavor == FLAVOR_MARIADB;
    return sql_execute(server->sql, error,
                       mariadb ? "SET max_statement_time = %" G_GINT64_FORMAT " / 1000"
                               : "SET max_execution_time = %" G_GINT64_FORMAT,
                       limit / MILLISECOND);
}

/* A position with no file, and the GTIDs that the server has executed; on MariaDB, those that
 * the expression gives. */
static Position *select_gtids(Server *server, const char *on_mariadb, GError **error)
{
    g_autoptr(SqlResult) row =
        sql_query(server->sql, error, "SELECT %s",
                  server->flavor == FLAVOR_MYSQL ? "@@GLOBAL.gtid_executed" : on_mariadb);
    g_autoptr(GtidSet) gtids =
        row != NULL ? gtid_set_parse(server->flavor, sql_text(row, 0, 0), error) : NULL;
    if (gtids == NULL)
        return NULL;
    return position_copy(&(Position){server->flavor, server->identity, "", 0, true, gtids});
}

Position *server_applied(Server *server, AppliedKind kind, GError **error)
{
    g_autoptr(Position) applied =
        select_gtids(server, kind == APPLIED_EXACTLY ? "''" : "@@GLOBAL.gtid_slave_pos", error);
    if (applied == NULL || server->flavor == FLAVOR_MYSQL)
        return g_steal_pointer(&applied);
    /* Not gtid_binlog_pos: one statement of a replica's own would take its source's next sequence.
     */
    g_autoptr(SqlResult) row = sql_query(server->sql, error,
                                         "SELECT CONCAT_WS(',', NULLIF(@@GLOBAL.gtid_binlog_state, "
                                         "''), @@GLOBAL.gtid_slave_pos), @@GLOBAL.server_id");
    if (row == NULL || !gtid_set_add_writers(applied->gtids, sql_text(row, 0, 0),
                                             (uint32_t)sql_number(row, 0, 1), error))
        return NULL;
    return g_steal_pointer(&applied);
}

Position *server_end(Server *server, GError **error)
{
    if (!server_catch_up(server, error))
        return NULL;
    g_autoptr(Position) end = server->has_gtids
                                  ? select_gtids(server, "@@GLOBAL.gtid_binlog_pos", error)
                                  : position_new(server->flavor, server->identity, NULL, 0);
    g_autoptr(SqlResult) status = end != NULL ? server_binlog_status(server, error) : NULL;
    if (status == NULL)
        return NULL;
    if (status->row_count == 0) {
        error_config(error, "MySQL %s writes no binlog", sql_label(server->sql));
        return NULL;
    }
    position_move(end, sql_text(status, 0, 0), sql_number(status, 0, 1));
    return g_steal_pointer(&end);
}
