#include "cachetail/mysql/history.h"

#include "cachetail/mysql/dump.h"

/* Time, type, server and size: the server rewrites the rest of a file's first event. */
#define STABLE_FORMAT_BYTES 13
#define TYPE_OFFSET 4
#define TYPE_START_ENCRYPTION 164

void anchor_set(Anchor *anchor, const char *file, uint64_t offset, Bytes event)
{
    if (G_UNLIKELY(g_strcmp0(anchor->file, file) != 0)) {
        g_free(anchor->file);
        anchor->file = g_strdup(file);
    }
    anchor->offset = offset;
    anchor->head_len =
        MIN(event.len, offset == FIRST_EVENT_OFFSET ? STABLE_FORMAT_BYTES : ANCHOR_SIZE);
    memcpy(anchor->head, event.data, anchor->head_len);
}

void anchor_clear(Anchor *anchor)
{
    g_clear_pointer(&anchor->file, g_free);
}

/* MariaDB repeats this one too, wherever in an encrypted file the dump starts. */
static bool starts_encryption(Bytes event)
{
    return event.len > TYPE_OFFSET && event.data[TYPE_OFFSET] == TYPE_START_ENCRYPTION;
}

static bool find_anchor(const MysqlConfig *config, const Server *server, const Anchor *anchor,
                        bool *found, GError **error)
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
        *found = false;
        if (!dump_was_refused(dump))
            g_propagate_error(error, g_steal_pointer(&failure));
        return dump_was_refused(dump);
    }
    *found = event.len >= anchor->head_len && !memcmp(event.data, anchor->head, anchor->head_len);
    return true;
}

/* The row of SHOW BINARY LOGS, or SIZE_MAX. */
static size_t find_file(const SqlResult *files, const char *name)
{
    for (size_t i = 0; i < files->row_count; i++)
        if (g_str_equal(sql_text(files, i, 0), name))
            return i;
    return SIZE_MAX;
}

static bool check_gtids(Server *server, const Position *position, char **lost, GError **error)
{
    g_autoptr(GtidSet) applied = server_applied(server, error);
    if (applied != NULL && !gtid_set_contains(applied, position->gtids))
        *lost = g_strdup("the server lacks transactions that were already seen");
    return applied != NULL;
}

static bool check_own_log(const MysqlConfig *config, Server *server, const Position *position,
                          const Anchor *anchor, char **lost, GError **error)
{
    g_autoptr(SqlResult) files = sql_query(server->sql, error, "SHOW BINARY LOGS");
    if (files == NULL)
        return false;
    bool by_gtid = position->has_gtids && server->has_gtids;
    size_t row = find_file(files, position->file);
    if (row == SIZE_MAX) {
        bool purged = position_compare_files(position->file, sql_text(files, 0, 0)) < 0;
        if (by_gtid && purged)
            return check_gtids(server, position, lost, error);
        *lost = g_strdup_printf("the binlog was %s, and %s is gone", purged ? "purged" : "reset",
                                position->file);
        return true;
    }
    bool intact = position->offset <= sql_number(files, row, 1);
    bool anchored = anchor->file != NULL && find_file(files, anchor->file) != SIZE_MAX;
    if (intact && anchored && !find_anchor(config, server, anchor, &intact, error))
        return false;
    if (!intact)
        *lost = g_strdup_printf("the binlog was reset or cut, and %s is not what was read",
                                position->file);
    return true;
}

bool history_check(const MysqlConfig *config, Server *server, const Position *position,
                   const Anchor *anchor, char **lost, GError **error)
{
    *lost = NULL;
    bool same_flavor = position->flavor == server->flavor;
    if (same_flavor && g_str_equal(position->server, server->identity) && *position->file != '\0')
        return check_own_log(config, server, position, anchor, lost, error);
    if (same_flavor && position->has_gtids && server->has_gtids)
        return check_gtids(server, position, lost, error);
    *lost = g_strdup("this is another server, and there are no GTIDs to find the place in its log");
    return true;
}
