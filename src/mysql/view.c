#include "view.h"

#include "cachetail/mysql/poller.h"

void commits_clear(Commits *commits)
{
    g_clear_pointer(&commits->since, g_hash_table_unref);
}

static Position *add_applied(ServerView *view, Server *server, GError **error)
{
    g_autoptr(GtidSet) applied = server_applied(server, error);
    if (applied == NULL)
        return NULL;
    Position *position = position_new(server->flavor, server->identity, NULL, 0);
    position->has_gtids = true;
    gtid_set_union(position->gtids, applied);
    g_ptr_array_add(view->positions, position);
    return position;
}

/* MariaDB's GTID position moves before a commit is visible; that of its snapshots does not. */
static bool add_snapshot(Position *position, Server *server, GError **error)
{
    g_autoptr(SqlResult) rows =
        sql_query(server->sql, error, "SHOW STATUS LIKE 'Binlog\\_snapshot\\_%%'");
    if (rows == NULL)
        return false;
    g_free(position->file);
    position->file = g_strdup(sql_text(rows, 0, 1));
    position->offset = sql_number(rows, 1, 1);
    return true;
}

/* A session that was not committing at the last look has logged its transaction since. */
static int64_t committing_since(const Commits *last, const char *session)
{
    if (last->since == NULL)
        return INT64_MIN;
    const int64_t *since = g_hash_table_lookup(last->since, session);
    return since != NULL ? *since : last->seen_at;
}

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
        "OR STATE IN ('waiting for handler commit', 'query end') OR INFO LIKE 'commit%%'");
    if (rows == NULL)
        return false;
    GHashTable *committing = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    view->visible_before = view->taken_at;
    for (size_t i = 0; i < rows->row_count; i++) {
        const char *session = sql_text(rows, i, 0);
        int64_t since = view->taken_at - (int64_t)sql_number(rows, i, 1) * SECOND;
        if (sql_number(rows, i, 2) == 0)
            since = MAX(since, committing_since(last, session));
        g_hash_table_insert(committing, g_strdup(session), g_memdup2(&since, sizeof since));
        view->visible_before = MIN(view->visible_before, since);
    }
    commits_clear(last);
    *last = (Commits){committing, view->taken_at};
    return true;
}

ServerView *view_of_source(Server *server, Commits *last, bool by_file, GError **error)
{
    g_autoptr(ServerView) view = server_view_new(clock_now());
    Position *applied = add_applied(view, server, error);
    bool seen = applied != NULL && (server->flavor == FLAVOR_MARIADB
                                        ? add_snapshot(applied, server, error)
                                        : !by_file || watch_commits(view, last, server, error));
    return seen ? g_steal_pointer(&view) : NULL;
}

static const char *channel_text(const SqlResult *rows, size_t row, const char *name,
                                const char *older_name)
{
    return sql_text(rows, row, MIN(sql_field_index(rows, name), sql_field_index(rows, older_name)));
}

static bool add_channels(ServerView *view, Server *server, GError **error)
{
    g_autoptr(SqlResult) rows = server_replica_status(server, error);
    for (size_t i = 0; rows != NULL && i < rows->row_count; i++) {
        const char *offset = channel_text(rows, i, "Exec_Source_Log_Pos", "Exec_Master_Log_Pos");
        g_ptr_array_add(
            view->positions,
            position_new(FLAVOR_MYSQL, channel_text(rows, i, "Source_UUID", "Master_UUID"),
                         channel_text(rows, i, "Relay_Source_Log_File", "Relay_Master_Log_File"),
                         g_ascii_strtoull(offset, NULL, 10)));
    }
    return rows != NULL;
}

ServerView *view_of_replica(Server *server, bool by_file, int64_t blind_delay, GError **error)
{
    g_autoptr(ServerView) view = server_view_new(clock_now());
    view->visible_before = view->taken_at - blind_delay;
    /* A reader on the source's own storage, such as Aurora's, applies no binlog. */
    if (g_str_equal(server_variable(server, "innodb_read_only"), "ON"))
        return g_steal_pointer(&view);
    bool seen = add_applied(view, server, error) != NULL &&
                (!by_file || server->flavor == FLAVOR_MARIADB || add_channels(view, server, error));
    return seen ? g_steal_pointer(&view) : NULL;
}

bool replica_is_blind(Server *replica, const Position *end, bool *blind, GError **error)
{
    g_autoptr(ServerView) view = view_of_replica(replica, !end->has_gtids, 0, error);
    *blind = view == NULL || server_view_find(view, end) == NULL;
    return view != NULL;
}
