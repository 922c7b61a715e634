#include "cachetail/mysql/view.h"

void commits_clear(Commits *commits)
{
    g_clear_pointer(&commits->since, g_hash_table_unref);
}

static bool add_applied(ServerView *view, Server *server, GError **error)
{
    /* Galera's nodes number their GTIDs each for itself, but any can wait for all the others. */
    if (server->cluster_kind == CLUSTER_GALERA && server->flavor == FLAVOR_MARIADB) {
        if (!server_catch_up(server, error))
            return false;
        view->cluster = g_strdup(server->cluster);
    }
    Position *applied = server_applied(server, APPLIED_BY_SEQUENCE, error);
    if (applied != NULL)
        g_ptr_array_add(view->positions, applied);
    return applied != NULL;
}

/* MariaDB's GTID position moves before a commit is visible; that of its snapshots does not. */
static bool add_snapshot(Position *position, Server *server, GError **error)
{
    g_autoptr(SqlResult) rows =
        sql_query(server->sql, error, "SHOW STATUS LIKE 'Binlog\\_snapshot\\_%%'");
    if (rows != NULL)
        position_move(position, sql_text(rows, 0, 1), sql_number(rows, 1, 1));
    return rows != NULL;
}

/* MySQL 5.7 has no state for a commit, which may be implied by the start of any statement. */
#define EARLY_STATES                                                                          \
    " OR COMMAND IN ('Query', 'Execute') AND ID <> CONNECTION_ID() AND IFNULL(STATE, '') IN " \
    "('', 'starting', 'init', 'checking permissions', 'Opening tables', 'closing tables')"

/* MySQL without GTIDs has no sign of visibility, but the process list shows the commits that are
 * under way. What was logged before the oldest of them began is visible. Ages there are whole
 * seconds, so sessions are also followed from look to look; except those that wait for semi-sync,
 * since others may be queued behind them unseen. */
static bool watch_commits(ServerView *view, Commits *last, Server *server, GError **error)
{
    g_autoptr(SqlResult) rows = sql_query(
        server->sql, error,
        "SELECT ID, GREATEST(TIME, 0) + 1, STATE LIKE '%%semi-sync%%' "
        "FROM information_schema.PROCESSLIST WHERE STATE LIKE 'Waiting for semi-sync ACK%%' "
        "OR STATE IN ('waiting for handler commit', 'query end') OR INFO LIKE 'commit%%'%s",
        server->version >= 80000 ? "" : EARLY_STATES);
    if (rows == NULL)
        return false;
    GHashTable *committing = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    view->visible_before = view->taken_at;
    for (size_t i = 0; i < rows->row_count; i++) {
        const char *session = sql_text(rows, i, 0);
        int64_t since = view->taken_at - (int64_t)sql_number(rows, i, 1) * SECOND;
        /* A session that was not committing at the last look has logged its transaction since. */
        if (sql_number(rows, i, 2) == 0 && last->since != NULL) {
            const int64_t *earlier = g_hash_table_lookup(last->since, session);
            since = MAX(since, earlier != NULL ? *earlier : last->seen_at);
        }
        g_hash_table_insert(committing, g_strdup(session), g_memdup2(&since, sizeof since));
        view->visible_before = MIN(view->visible_before, since);
    }
    commits_clear(last);
    *last = (Commits){committing, view->taken_at};
    return true;
}

ServerView *source_view_take(Server *source, bool by_file, Commits *last, GError **error)
{
    g_autoptr(ServerView) view = server_view_new(clock_now());
    bool seen =
        add_applied(view, source, error) &&
        (source->flavor == FLAVOR_MARIADB ? add_snapshot(view->positions->pdata[0], source, error)
                                          : !by_file || watch_commits(view, last, source, error));
    return seen ? g_steal_pointer(&view) : NULL;
}

ServerView *replica_view_take(Server *server, bool by_file, int64_t blind_delay, GError **error)
{
    g_autoptr(ServerView) view = server_view_new(clock_now());
    view->visible_before = view->taken_at - blind_delay;
    /* A reader on the source's own storage, such as Aurora's, applies no binlog. */
    if (g_str_equal(server_variable(server, "innodb_read_only"), "ON"))
        return g_steal_pointer(&view);
    bool seen =
        add_applied(view, server, error) && (!by_file || server->flavor == FLAVOR_MARIADB ||
                                             server_add_channels(server, view->positions, error));
    return seen ? g_steal_pointer(&view) : NULL;
}

bool replica_is_blind(Server *replica, const Position *end, bool *blind, GError **error)
{
    g_autoptr(ServerView) view = replica_view_take(replica, !end->has_gtids, 0, error);
    *blind =
        view == NULL || (server_view_find(view, end) == NULL && !server_view_is_peer(view, end));
    return view != NULL;
}
