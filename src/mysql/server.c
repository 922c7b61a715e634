#include "cachetail/mysql/server.h"

#include "cachetail/base/error.h"

static const char variable_names[] =
    "'version', 'server_id', 'server_uuid', 'read_only', 'innodb_read_only', 'gtid_mode', "
    "'lower_case_table_names', 'log_bin', 'log_slave_updates', 'log_replica_updates', "
    "'binlog_format', 'binlog_row_image', 'binlog_row_metadata', 'binlog_expire_logs_seconds', "
    "'expire_logs_days', 'innodb_native_foreign_keys'";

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

Server *server_connect(const MysqlConfig *config, const Endpoint *endpoint, GError **error)
{
    g_autoptr(Server) server = g_new0(Server, 1);
    server->endpoint = endpoint;
    server->variables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    server->sql = sql_connect(config, endpoint, SQL_TIMEOUT, error);
    if (server->sql == NULL)
        return NULL;
    g_autoptr(SqlResult) rows = sql_query(
        server->sql, error, "SHOW GLOBAL VARIABLES WHERE Variable_name IN (%s)", variable_names);
    if (rows == NULL)
        return NULL;
    for (size_t i = 0; i < rows->row_count; i++)
        g_hash_table_insert(server->variables, g_strdup(sql_text(rows, i, 0)),
                            g_strdup(sql_text(rows, i, 1)));

    const char *version = server_variable(server, "version");
    bool mariadb = strstr(version, "MariaDB") != NULL;
    server->flavor = mariadb ? FLAVOR_MARIADB : FLAVOR_MYSQL;
    server->version = parse_version(version);
    server->identity = g_strdup(server_variable(server, mariadb ? "server_id" : "server_uuid"));
    server->has_gtids = mariadb || is_on(server, "gtid_mode");
    server->folds_names = !g_str_equal(server_variable(server, "lower_case_table_names"), "0");
    return g_steal_pointer(&server);
}

bool server_confirm_source(Server *server, const MysqlConfig *config, GError **error)
{
    if (config->hosts.count == 1)
        return true;
    g_autoptr(SqlResult) row =
        sql_query(server->sql, error, "SELECT @@GLOBAL.read_only + @@GLOBAL.innodb_read_only");
    if (row == NULL)
        return false;
    return sql_number(row, 0, 0) == 0 ||
           error_fail(error, "MySQL %s is read-only", sql_label(server->sql));
}

Server *server_connect_source(const MysqlConfig *config, GError **error)
{
    if (config->hosts.count == 1)
        return server_connect(config, &config->hosts.items[0], error);

    g_autoptr(GString) reasons = g_string_new("no candidate in mysql.host takes writes");
    for (size_t i = 0; i < config->hosts.count; i++) {
        g_autoptr(GError) reason = NULL;
        g_autoptr(Server) server = server_connect(config, &config->hosts.items[i], &reason);
        if (server != NULL && server_confirm_source(server, config, &reason))
            return g_steal_pointer(&server);
        g_string_append_printf(reasons, "; %s", reason->message);
    }
    error_fail(error, "%s", reasons->str);
    return NULL;
}

void server_close(Server *server)
{
    if (server == NULL)
        return;
    sql_close(server->sql);
    g_hash_table_unref(server->variables);
    g_free(server->identity);
    g_free(server);
}

const char *server_variable(const Server *server, const char *name)
{
    const char *value = g_hash_table_lookup(server->variables, name);
    return value != NULL ? value : "";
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

static bool check_replicated_changes(Server *server, GError **error)
{
    if (is_on(server, "log_slave_updates") || is_on(server, "log_replica_updates"))
        return true;
    /* MariaDB shows its replica status only with a further privilege. */
    bool mariadb = server->flavor == FLAVOR_MARIADB;
    g_autoptr(SqlResult) status =
        mariadb ? sql_query(server->sql, error, "SHOW GLOBAL STATUS LIKE 'Slaves_running'")
                : server_replica_status(server, error);
    if (status == NULL)
        return false;
    bool replicates = mariadb && sql_number(status, 0, 1) > 0;
    for (size_t i = 0; !mariadb && i < status->row_count; i++)
        replicates |= *sql_text(status, i, 0) != '\0'; /* the state of a running receiver */
    return !replicates ||
           error_config(error,
                        "MySQL %s is a replica that leaves its source's changes out of its "
                        "binlog; name the source in mysql.host, or set log_slave_updates = ON",
                        sql_label(server->sql));
}

bool server_check_binlog(Server *server, GError **error)
{
    const char *label = sql_label(server->sql), *format = server_variable(server, "binlog_format");
    if (!is_on(server, "log_bin"))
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
    return check_replicated_changes(server, error);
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

Position *server_applied(Server *server, GError **error)
{
    return select_gtids(
        server, "CONCAT_WS(',', NULLIF(@@GLOBAL.gtid_binlog_pos, ''), @@GLOBAL.gtid_slave_pos)",
        error);
}

Position *server_end(Server *server, GError **error)
{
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
