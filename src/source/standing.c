#include "cachetail/source/standing.h"

#include "cachetail/base/error.h"
#include "cachetail/mysql/dump.h"
#include "cachetail/source/schema.h"
#include "checkpoint.h"
#include "checkpoint.pb-c.h"

static void take_mappings(Standing *standing, GBytes *packed)
{
    Bytes bytes = schema_skip_tables(packed);
    Pb__Catalog *catalog = pb__catalog__unpack(NULL, bytes.len, bytes.data);
    for (size_t i = 0; catalog != NULL && i < catalog->n_mappings; i++) {
        g_hash_table_insert(standing->mappings, g_strdup(catalog->mappings[i]->name),
                            g_strdup(catalog->mappings[i]->fault));
        g_hash_table_insert(standing->outlines, g_strdup(catalog->mappings[i]->name),
                            g_strdup(catalog->mappings[i]->outline));
    }
    pb__catalog__free_unpacked(catalog, NULL);
}

Standing *standing_read(Journal *journal, GError **error)
{
    g_auto(Checkpoint) checkpoint = {0};
    g_autoptr(GBytes) catalog = NULL;
    if (!checkpoint_load_catalog(journal, &catalog, error))
        return NULL;
    int64_t read_at = clock_now();
    if (!checkpoint_load(journal, &checkpoint, error))
        return NULL;
    Standing *standing = g_new(Standing, 1);
    *standing = (Standing){checkpoint.place.at, checkpoint.place.anchor, read_at,
                           g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                           g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    checkpoint.place.at = NULL;
    checkpoint.place.anchor.file = NULL;
    if (catalog != NULL)
        take_mappings(standing, catalog);
    return standing;
}

void standing_free(Standing *standing)
{
    if (standing == NULL)
        return;
    position_free(standing->position);
    anchor_clear(&standing->anchor);
    g_hash_table_unref(standing->mappings);
    g_hash_table_unref(standing->outlines);
    g_free(standing);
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
    g_autoptr(EventDecoder) decoder = event_decoder_new(dump_has_checksums(dump));
    int64_t deadline = clock_now() + SQL_TIMEOUT;
    for (Bytes raw; dump_next(dump, &raw, error);) {
        event_decoder_feed(decoder, raw);
        for (Event event; event_decoder_next(decoder, &event);) {
            if (event.kind == EVENT_HEARTBEAT && !from->has_gtids)
                return true;
            if (event.kind != EVENT_GTID)
                continue;
            *time = event.gtid.commit_time != 0 ? event.gtid.commit_time : event.timestamp;
            return true;
        }
        if (clock_now() >= deadline)
            return error_fail(error, "MySQL %s does not send the next transaction",
                              sql_label(server->sql));
    }
    return false;
}

bool standing_measure_lag(const Standing *standing, const MysqlConfig *config, int64_t *lag,
                          GError **error)
{
    g_autoptr(Server) server = server_connect_source(config, error);
    g_autofree char *lost = NULL;
    if (server == NULL ||
        !history_check(config, server, standing->position, &standing->anchor, &lost, error))
        return false;
    if (lost != NULL)
        return error_fail(error, "%s; the tail will sweep every mapping", lost);
    g_autoptr(Position) end = server_end(server, error);
    int64_t committed = NEVER;
    if (end == NULL || (!position_reached(standing->position, end) &&
                        !find_next_commit(config, server, standing->position, &committed, error)))
        return false;
    g_autoptr(SqlResult) now =
        sql_query(server->sql, error, "SELECT ROUND(UNIX_TIMESTAMP(NOW(6)) * 1000000)");
    if (now == NULL)
        return false;
    int64_t then = (int64_t)sql_number(now, 0, 0) - (clock_now() - standing->read_at);
    *lag = then - MIN(committed, then);
    return true;
}
