#include "cachetail/source/tail_status.h"

#include "cachetail/base/error.h"
#include "cachetail/mysql/dump.h"

TailStatus *tail_status_read(Journal *journal, GError **error)
{
    g_autoptr(GBytes) catalog = NULL;
    g_autoptr(GBytes) packed = NULL;
    if (!journal_get(journal, CATALOG_NAME, &catalog, error))
        return NULL;
    int64_t read_at = clock_now();
    if (!journal_get(journal, CHECKPOINT_NAME, &packed, error))
        return NULL;
    TailStatus *status = g_new(TailStatus, 1);
    *status = (TailStatus){checkpoint_unpack(packed), read_at, catalog_unpack_mappings(catalog)};
    return status;
}

void tail_status_free(TailStatus *status)
{
    if (status == NULL)
        return;
    checkpoint_free(status->checkpoint);
    pb__catalog__free_unpacked(status->catalog, NULL);
    g_free(status);
}

/* Leaves *time alone if the log holds nothing more than the starts of new files. */
static bool find_next_commit(const MysqlConfig *config, Server *server, const Position *after,
                             int64_t *time, GError **error)
{
    /* By GTID, the server would read its file from the start to find the place. */
    g_autoptr(Position) from = position_copy(after);
    from->has_gtids &= !g_str_equal(from->server, server->identity) || *from->file == '\0';
    g_autoptr(Dump) dump = dump_open(config, server, from, SQL_TIMEOUT, error);
    if (dump == NULL)
        return false;
    int64_t deadline = clock_now() + SQL_TIMEOUT;
    Event event;
    for (Bytes raw; dump_next_event(dump, &event, &raw, error);) {
        if (event.kind == EVENT_GTID)
            *time = event.gtid.commit_time != 0 ? event.gtid.commit_time : event.timestamp;
        if (event.kind == EVENT_GTID || (event.kind == EVENT_HEARTBEAT && !from->has_gtids))
            return true;
        if (clock_now() >= deadline)
            return error_fail(error, "MySQL %s does not send the next transaction",
                              sql_label(server->sql));
    }
    return false;
}

bool tail_status_measure_lag(const TailStatus *status, const MysqlConfig *config, int64_t *lag,
                             GError **error)
{
    g_autoptr(Server) server = server_connect_followed(config, status->checkpoint->position, error);
    if (server == NULL)
        return false;
    const Position *at = status->checkpoint->position;
    g_autoptr(HistoryFacts) history =
        history_fetch(config, server, at, &status->checkpoint->anchor, error);
    if (history == NULL)
        return false;
    g_autofree char *lost = history_find_loss(history, at, &status->checkpoint->anchor);
    if (lost != NULL)
        return error_fail(error, "%s; the tail will sweep every mapping", lost);
    g_autoptr(Position) end = server_end(server, error);
    int64_t committed = NEVER;
    if (end == NULL ||
        (!position_reached(at, end) && !find_next_commit(config, server, at, &committed, error)))
        return false;
    g_autoptr(SqlResult) now =
        sql_query(server->sql, error, "SELECT ROUND(UNIX_TIMESTAMP(NOW(6)) * 1000000)");
    if (now == NULL)
        return false;
    int64_t then = (int64_t)sql_number(now, 0, 0) - (clock_now() - status->read_at);
    *lag = then - MIN(committed, then);
    return true;
}
