/* A connection to a server, with what kind of server it is and how its binlog is set up. */
#pragma once

#include "cachetail/binlog/position.h"
#include "cachetail/mysql/sql.h"

typedef struct {
    Sql *sql;
    const Endpoint *endpoint;
    Flavor flavor;
    unsigned version; /* 80402 for 8.4.2 */
    char *identity;   /* Position.server */
    bool has_gtids;
    bool folds_names; /* lower_case_table_names */
    GHashTable *variables;
} Server;

Server *server_connect(const MysqlConfig *config, const Endpoint *endpoint, GError **error);

/* The one that `mysql.host` names or, of several candidates, the first that is not read-only. */
Server *server_connect_source(const MysqlConfig *config, GError **error);

void server_close(Server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_close)

/* A global variable as it was on connecting, or "" if the server has none of that name. */
const char *server_variable(const Server *server, const char *name);

/* Fails if the server is no longer the candidate that server_connect_source() would pick. */
bool server_confirm_source(Server *server, const MysqlConfig *config, GError **error);

/* An ERROR_CONFIG that names the fix, unless the binlog is on, in row format, and has the changes
 * that the server replicates from elsewhere. */
bool server_check_binlog(Server *server, GError **error);

/* For a connection that runs the user's own SELECTs: the server ends any statement that takes
 * longer than `limit`. */
bool server_restrict(Server *server, int64_t limit, GError **error);

/* File, Position, Binlog_Do_DB, Binlog_Ignore_DB and, on MySQL, Executed_Gtid_Set. */
SqlResult *server_binlog_status(Server *server, GError **error);

/* MySQL: a row for each replication channel. */
SqlResult *server_replica_status(Server *server, GError **error);

/* The end of the binlog: it covers all that was committed before the call. */
Position *server_end(Server *server, GError **error);

/* The GTIDs of what the server has applied, wherever it was first written. No file. */
Position *server_applied(Server *server, GError **error);
