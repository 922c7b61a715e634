#include "cachetail/mysql/snapshot.h"

#include "cachetail/base/error.h"
#include "cachetail/mysql/pipeline.h"

#define LONGEST_STATEMENT (2 * SECOND)
#define AWAIT_INTERVAL (5 * MILLISECOND)

struct Snapshot {
    Server *server;
    Commits commits;
    bool has_read;
    SqlResult *result;
};

static bool is_mariadb(const Snapshot *snapshot)
{
    return snapshot->server->flavor == FLAVOR_MARIADB;
}

Snapshot *snapshot_connect(const MysqlConfig *config, const Server *source, GError **error)
{
    g_autoptr(Server) server = server_connect_again(config, source, error);
    /* Under READ COMMITTED, a "snapshot" shows the present. */
    if (server == NULL || !server_restrict(server, LONGEST_STATEMENT, error) ||
        !sql_execute(server->sql, error,
                     "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ") ||
        !sql_execute(server->sql, error, "SET lock_wait_timeout = 1, wait_timeout = 25"))
        return NULL;
    /* A foreign key's index may have been made invisible. */
    if (server->flavor == FLAVOR_MYSQL && server->version >= 80000 &&
        !sql_execute(server->sql, error, "SET optimizer_switch = 'use_invisible_indexes=on'"))
        return NULL;
    if (server->flavor == FLAVOR_MYSQL && !sql_allow_pipelines(server->sql, error))
        return NULL;
    Snapshot *snapshot = g_new(Snapshot, 1);
    *snapshot = (Snapshot){.server = g_steal_pointer(&server)};
    return snapshot;
}

void snapshot_close(Snapshot *snapshot)
{
    if (snapshot == NULL)
        return;
    server_close(snapshot->server);
    commits_clear(&snapshot->commits);
    sql_result_free(snapshot->result);
    g_free(snapshot);
}

bool snapshot_await(Snapshot *snapshot, const Position *position, int64_t known_at,
                    int64_t deadline, bool *is_shown, GError **error)
{
    for (;; g_usleep(AWAIT_INTERVAL)) {
        g_autoptr(ServerView) view =
            source_view_take(snapshot->server, !position->has_gtids, &snapshot->commits, error);
        *is_shown = view != NULL && server_view_shows(view, position, known_at);
        if (view == NULL || *is_shown || clock_now() >= deadline)
            return view != NULL;
    }
}

static bool limit_idleness(Snapshot *snapshot, unsigned seconds, GError **error)
{
    return sql_execute(snapshot->server->sql, error, "SET idle_transaction_timeout = %u", seconds);
}

bool snapshot_begin(Snapshot *snapshot, GError **error)
{
    Sql *sql = snapshot->server->sql;
    return sql_execute(sql, error, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY") &&
           (is_mariadb(snapshot) || sql_execute(sql, error, "SAVEPOINT unlocked"));
}

bool snapshot_end(Snapshot *snapshot, GError **error)
{
    bool held_locks = snapshot_holds_locks(snapshot);
    snapshot->has_read = false;
    g_clear_pointer(&snapshot->result, sql_result_free);
    return sql_execute(snapshot->server->sql, error, "ROLLBACK") &&
           (!held_locks || limit_idleness(snapshot, 0, error));
}

/* ---- Reading ---- */

static void append_comparison(GString *out, const TableColumn *column, const char *sign,
                              const Value *value)
{
    sql_append_name(out, column->name);
    sql_append_collated(g_string_append(out, sign), value, column->type, SQL_COLLATE_AS_COLUMN);
}

static void append_match(GString *out, const SnapshotRead *read)
{
    const ColumnSet *match = read->match;
    const Value *value = read->tuples;
    if (match->count == 1) {
        const TableColumn *column = read->columns[match->places[0]];
        sql_append_name(out, column->name);
        for (size_t i = 0; i < read->tuple_count; i++)
            sql_append_collated(g_string_append(out, i == 0 ? " IN (" : ","), value++, column->type,
                                SQL_COLLATE_AS_COLUMN);
        g_string_append_c(out, ')');
        return;
    }
    for (size_t i = 0; i < read->tuple_count; i++)
        for (size_t part = 0; part < match->count; part++)
            append_comparison(g_string_append(out, part > 0 ? "AND "
                                                   : i > 0  ? "OR "
                                                            : ""),
                              read->columns[match->places[part]], " =", value++);
}

/* Spelled out, since servers use no index for (a, b) > (1, 2). */
static void append_after(GString *out, const SnapshotRead *read)
{
    const ColumnSet *order = read->order;
    for (size_t last = 0; last < order->count; last++) {
        for (size_t part = 0; part <= last; part++) {
            unsigned place = order->places[part];
            append_comparison(g_string_append(out, part > 0   ? "AND "
                                                   : last > 0 ? "OR "
                                                              : ""),
                              read->columns[place], part < last ? " =" : " >", &read->after[place]);
        }
    }
}

static GString *spell_read(const SnapshotRead *read)
{
    GString *out = g_string_new("SELECT ");
    for (size_t i = 0; i < read->column_count; i++) {
        g_string_append(out, i > 0 ? ", " : "");
        if (column_is_spellable(read->columns[i]->type))
            sql_append_name(out, read->columns[i]->name);
        else
            g_string_append(out, "NULL");
    }
    g_autofree char *table = sql_table_name(read->database, read->table);
    g_string_append_printf(out, " FROM %s", table);
    if (read->index != NULL) {
        sql_append_name(g_string_append(out, " FORCE INDEX ("), read->index);
        g_string_append_c(out, ')');
    }
    append_match(g_string_append(out, " WHERE ("), read);
    if (read->after != NULL)
        append_after(g_string_append(out, ") AND ("), read);
    g_string_append_c(out, ')');
    for (size_t i = 0; read->order != NULL && i < read->order->count; i++)
        sql_append_name(g_string_append(out, i == 0 ? " ORDER BY " : ", "),
                        read->columns[read->order->places[i]]->name);
    g_string_append_printf(out, " LIMIT %zu", read->most_rows);
    return out;
}

const SqlResult *snapshot_read(Snapshot *snapshot, const SnapshotRead *read, GError **error)
{
    Sql *sql = snapshot->server->sql;
    if (is_mariadb(snapshot) && !snapshot->has_read && !limit_idleness(snapshot, 1, error))
        return NULL;
    snapshot->has_read = true;
    g_autoptr(GString) statement = spell_read(read);
    /* This gives up the table's metadata lock, and keeps the snapshot. */
    if (!is_mariadb(snapshot))
        g_string_append(statement, "; ROLLBACK TO SAVEPOINT unlocked");
    sql_result_free(snapshot->result);
    snapshot->result = sql_query_bounded(sql, bytes_of_string(statement), read->most_rows, error);
    return snapshot->result;
}

bool snapshot_holds_locks(const Snapshot *snapshot)
{
    return snapshot->has_read && is_mariadb(snapshot);
}

bool snapshot_check_locks(Snapshot *snapshot, GError **error)
{
    g_autoptr(SqlResult) row = sql_query(snapshot->server->sql, error,
                                         "SELECT COUNT(*) FROM information_schema.PROCESSLIST "
                                         "WHERE STATE LIKE 'Waiting for%%metadata lock'");
    return row != NULL && (sql_number(row, 0, 0) == 0 ||
                           error_fail(error, "a statement on MySQL %s is waiting for a lock",
                                      sql_label(snapshot->server->sql)));
}
