#include "cachetail/mysql/history.h"

#include "cachetail/mysql/dump.h"

#define TYPE_OFFSET 4
#define TYPE_START_ENCRYPTION 164

/* MariaDB repeats this one too, wherever in an encrypted file the dump starts. */
static bool starts_encryption(Bytes event)
{
    return event.len > TYPE_OFFSET && event.data[TYPE_OFFSET] == TYPE_START_ENCRYPTION;
}

static bool compare_anchor(const MysqlConfig *config, const Server *server, const Anchor *anchor,
                           bool *differs, GError **error)
{
    g_autoptr(Position) at =
        position_new(server->flavor, server->identity, anchor->file, anchor->offset);
    g_autoptr(Dump) dump = dump_open(config, server, at, SQL_TIMEOUT, error);
    if (dump == NULL)
        return false;
    /* The server first names the file, and then repeats the file's first event. */
    Bytes event = {0};
    for (int left = anchor->offset == FIRST_EVENT_OFFSET ? 2 : 3; left > 0;
         left -= !starts_encryption(event)) {
        g_autoptr(GError) failure = NULL;
        if (dump_next(dump, &event, &failure))
            continue;
        *differs = true;
        if (!dump_was_refused(dump))
            g_propagate_error(error, g_steal_pointer(&failure));
        return dump_was_refused(dump);
    }
    *differs = !anchor_matches(anchor, event);
    return true;
}

HistoryFacts *history_fetch(const MysqlConfig *config, Server *server, const Position *position,
                            const Anchor *anchor, GError **error)
{
    g_autoptr(HistoryFacts) facts = history_facts_new(server->flavor, server->identity);
    if (server->has_gtids && (facts->applied = server_applied(server, error)) == NULL)
        return NULL;
    g_autoptr(SqlResult) files = sql_query(server->sql, error, "SHOW BINARY LOGS");
    if (files == NULL)
        return NULL;
    for (size_t i = 0; i < files->row_count; i++)
        history_facts_add_file(facts, sql_text(files, i, 0), sql_number(files, i, 1));
    bool has_anchor = anchor->file != NULL && history_is_own(facts, position) &&
                      history_keeps_file(facts, anchor->file);
    if (has_anchor && !compare_anchor(config, server, anchor, &facts->anchor_differs, error))
        return NULL;
    return g_steal_pointer(&facts);
}
