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

/* Never 0, and the same for a server that has applied nothing as for one that logs it all. */
static uint64_t mark_of(const char *text)
{
    return *text == '\0' ? 1 : 2 + (uint64_t)g_str_hash(text);
}

/* The cluster's transactions that were not this node's. Its own count as sent before they count as
 * committed, which makes this too low for a moment. */
static bool count_foreign(Server *server, Unlogged *unlogged, GError **error)
{
    g_autoptr(SqlResult) rows =
        server_status(server, "'wsrep_last_committed', 'wsrep_replicated'", error);
    if (rows == NULL)
        return false;
    uint64_t all = g_ascii_strtoull(sql_value_of(rows, "wsrep_last_committed"), NULL, 10);
    uint64_t own = g_ascii_strtoull(sql_value_of(rows, "wsrep_replicated"), NULL, 10);
    unlogged->mark = 1 + all - MIN(own, all);
    unlogged->is_count = true;
    return true;
}

/* MySQL counts what it has not logged as purged. */
static bool read_unlogged_gtids(Server *server, Unlogged *unlogged, GError **error)
{
    bool mariadb = server->flavor == FLAVOR_MARIADB;
    g_autoptr(SqlResult) row = sql_query(server->sql, error, "SELECT @@GLOBAL.%s",
                                         mariadb ? "gtid_slave_pos" : "gtid_purged");
    g_autoptr(GtidSet) gtids =
        row != NULL ? gtid_set_parse(server->flavor, sql_text(row, 0, 0), error) : NULL;
    if (gtids == NULL)
        return false;
    gtid_set_union(unlogged->applied->gtids, gtids);
    unlogged->applied->has_gtids = true;
    g_autofree char *sorted = gtid_set_format(gtids);
    unlogged->mark = mark_of(mariadb ? sorted : "");
    return true;
}

static bool read_unlogged_offsets(Server *server, Unlogged *unlogged, GError **error)
{
    g_autoptr(GPtrArray) channels = g_ptr_array_new_with_free_func((GDestroyNotify)position_free);
    if (!server_add_channels(server, channels, error))
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < channels->len; i++) {
        const Position *applied = channels->pdata[i];
        if (*applied->file != '\0')
            g_string_append_printf(text, "%s:%" G_GUINT64_FORMAT " ", applied->file,
                                   applied->offset);
    }
    unlogged->mark = mark_of(text->str);
    return true;
}

bool history_fetch_unlogged(Server *server, Unlogged *unlogged, GError **error)
{
    *unlogged =
        (Unlogged){position_new(server->flavor, server->identity, NULL, 0), mark_of(""), false};
    if (server->logs_applied)
        return true;
    bool is_read = server->cluster_kind == CLUSTER_GALERA ? count_foreign(server, unlogged, error)
                   : server->has_gtids ? read_unlogged_gtids(server, unlogged, error)
                                       : read_unlogged_offsets(server, unlogged, error);
    if (!is_read)
        g_clear_pointer(&unlogged->applied, position_free);
    return is_read;
}

HistoryFacts *history_fetch(const MysqlConfig *config, Server *server, const Position *position,
                            const Anchor *anchor, GError **error)
{
    Position *applied = server_applied(server, APPLIED_EXACTLY, error);
    if (applied == NULL)
        return NULL;
    applied->has_gtids = server->has_gtids;
    g_autoptr(HistoryFacts) facts = history_facts_new(applied);
    if (!history_fetch_unlogged(server, &facts->unlogged, error))
        return NULL;
    server_check_role(server, &facts->fault);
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
