#include "cachetail/mysql/history.h"

#include "cachetail/mysql/dump.h"

#define TYPE_OFFSET 4
#define TYPE_START_ENCRYPTION 164

static bool compare_anchor(const MysqlConfig *config, const Server *server, const Anchor *anchor,
                           bool *differs, GError **error)
{
    g_autoptr(Position) at =
        position_new(server->flavor, server->identity, anchor->file, anchor->offset);
    g_autoptr(Dump) dump = dump_open(config, server, at, SQL_TIMEOUT, error);
    if (dump == NULL)
        return false;
    /* The server first names the file, and then repeats the file's first event. MariaDB also
     * repeats the start of encryption, wherever in an encrypted file the dump starts. */
    Bytes event = {0};
    g_autoptr(GError) failure = NULL;
    int left = anchor->offset == FIRST_EVENT_OFFSET ? 2 : 3;
    while (left > 0 && dump_next(dump, &event, &failure))
        if (event.len <= TYPE_OFFSET || event.data[TYPE_OFFSET] != TYPE_START_ENCRYPTION)
            left--;
    if (left > 0 && !dump_was_refused(dump)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    *differs = left > 0 || !anchor_matches(anchor, event);
    return true;
}

HistoryFacts *history_fetch(const MysqlConfig *config, Server *server, const Position *position,
                            const Anchor *anchor, GError **error)
{
    Position *applied = server_applied(server, error);
    if (applied == NULL)
        return NULL;
    applied->has_gtids = server->has_gtids;
    g_autoptr(HistoryFacts) facts = history_facts_new(applied);
    g_autoptr(SqlResult) files = sql_query(server->sql, error, "SHOW BINARY LOGS");
    if (files == NULL)
        return NULL;
    for (size_t i = 0; i < files->row_count; i++)
        history_facts_add_file(facts, sql_text(files, i, 0), sql_number(files, i, 1));
    bool has_anchor = anchor->file != NULL && history_is_own(facts, position) &&
                      history_find_file(facts, anchor->file) != NULL;
    if (has_anchor && !compare_anchor(config, server, anchor, &facts->anchor_differs, error))
        return NULL;
    return g_steal_pointer(&facts);
}
