/* A connection to a server, with what kind of server it is and how its binlog is set up. */
#pragma once

#include "cachetail/binlog/position.h"
#include "cachetail/mysql/sql.h"

/* New connections to make before concluding that a name no longer leads to a server. It may balance
 * over several. */
#define SERVER_MOST_TRIES 32

typedef enum {
    CLUSTER_NONE,
    CLUSTER_GALERA,
    CLUSTER_GROUP, /* Group Replication */
} ClusterKind;

typedef struct {
    Sql *sql;
    const Endpoint *endpoint;
    Flavor flavor;
    unsigned version; /* 80402 for 8.4.2 */
    char *identity;   /* Position.server */
    char *instance;   /* it also tells a server from its clone */
    ClusterKind cluster_kind;
    char *cluster;     /* the cluster's UUID, or NULL */
    bool has_gtids;    /* that mean the same on other servers */
    bool logs_applied; /* log_slave_updates */
    bool folds_names;  /* lower_case_table_names */
    SqlResult *variables;

    /* These are server_confirm_source()'s. */
    bool is_read_only;
    int64_t asked_at;
    int64_t confirmed_at;
    int64_t hurries_until;
} Server;

Server *server_connect(const MysqlConfig *config, const Endpoint *endpoint, GError **error);

/* Another connection to that very server, whose name may balance over several. */
Server *server_connect_again(const MysqlConfig *config, const Server *server, GError **error);

void server_close(Server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_close)

/* A global variable as it was on connecting, or "" if the server has none of that name. */
const char *server_variable(const Server *server, const char *name);

/* Asks whether another connection has reached this very server. */
bool server_is_reached_by(const Server *server, Sql *sql, bool *is_same, GError **error);

/* Fails without PROCESS, which the process list itself would only hide others' sessions for. */
bool server_try_process(Server *server, GError **error);

/* Rows for sql_value_of(). `names` is a list of SQL strings. */
SqlResult *server_status(Server *server, const char *names, GError **error);

/* On a member of a cluster, waits until it shows all that any member has committed. So does each
 * later SELECT on this connection. */
bool server_catch_up(Server *server, GError **error);

/* For a connection that runs the user's own SELECTs: the server ends any statement that takes
 * longer than `limit`. */
bool server_restrict(Server *server, int64_t limit, GError **error);

/* File, Position, Binlog_Do_DB, Binlog_Ignore_DB and, on MySQL, Executed_Gtid_Set. */
SqlResult *server_binlog_status(Server *server, GError **error);

/* MySQL: a row for each replication channel. */
SqlResult *server_replica_status(Server *server, GError **error);

/* A field of such a row, under either of its names. */
const char *server_channel_text(const SqlResult *rows, size_t row, const char *name,
                                const char *older_name);

/* MySQL: adds to `positions` how far each channel has applied its source's binlog. */
bool server_add_channels(Server *server, GPtrArray *positions, GError **error);

/* The end of the binlog: it covers all that was committed before the call. */
Position *server_end(Server *server, GError **error);

/* MariaDB keeps only the last GTID that it has replicated in each domain. */
typedef enum {
    APPLIED_BY_SEQUENCE, /* that stands for every lower sequence */
    APPLIED_EXACTLY, /* only for its own writer's: a lost transaction's sequence is used again */
} AppliedKind;

/* The GTIDs of what the server has applied, wherever it was first written. No file. */
Position *server_applied(Server *server, AppliedKind kind, GError **error);

/* ---- Which server is the source ---- */

/* The one that `mysql.host` names or, of several candidates, the first that takes the writes. */
Server *server_connect_source(const MysqlConfig *config, GError **error);

/* The same, but it picks the server of `followed` (which may be NULL) if that will do as well: it
 * is in the same cluster, or the same name leads there too. */
Server *server_connect_followed(const MysqlConfig *config, const Position *followed,
                                GError **error);

/* For a connection that is kept: call it before each use. Fails if the server is no longer the
 * source. Every few seconds it makes a new connection, to see where the name leads now. */
bool server_confirm_source(Server *server, const MysqlConfig *config, GError **error);

/* Whether it may be picked from several candidates. */
bool server_takes_writes(Server *server, GError **error);

/* Fails unless the writes that are being made reach its binlog: it takes them, or it logs what it
 * replicates, and its cluster has a quorum. */
bool server_check_role(Server *server, GError **error);

/* How long ago the oldest change that it has received, and not yet applied, was made. 0 unless it
 * is a read-only replica. */
bool server_measure_lag(Server *server, int64_t *lag, GError **error);

/* An ERROR_CONFIG that names the fix, unless the binlog is on, in files, in row format, and has the
 * changes that the server replicates from elsewhere. */
bool server_check_binlog(Server *server, GError **error);
