/* Changes to the SQLite journal.
 *
 * On a full disk even a DELETE needs room in the write-ahead log, which can be reused only once
 * its pages are in the database. So no transaction commits before the database's file has room for
 * its pages: the log can then always be emptied, and the journal always trimmed. */
#include "sqlite.h"

#include <fcntl.h>
#include <unistd.h>

#define HISTORY (64 << 20)     /* bytes of settled records that are kept */
#define RECORD_OVERHEAD 24     /* so that tiny records count too */
#define KV_HEADROOM (64 << 10) /* which appends leave, so that cursors can still be stored */

typedef bool (*DbChange)(Db *db, void *data, GError **error);

static bool run(Db *db, const char *sql, GError **error)
{
    g_autoptr(DbQuery) query = db_query(db, sql, error);
    return query != NULL && db_step(db, query, error);
}

static bool reserve_room(Db *db, int64_t headroom, GError **error)
{
    int64_t pages = 0, spare = 0;
    if (!db_number(db, "SELECT * FROM pragma_page_count", &pages, error) ||
        !db_number(db, "SELECT * FROM pragma_freelist_count", &spare, error))
        return false;
    sqlite3_int64 size = pages * SQLITE_PAGE + MAX(headroom - spare * SQLITE_PAGE, 0);
    if (sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_SIZE_HINT, &size) == SQLITE_OK)
        return true;
    db->out_of_room = true;
    return error_fail(error, "%s cannot grow: the disk is full", db->path);
}

static bool transact(Db *db, DbChange change, void *data, int64_t headroom, GError **error)
{
    db->out_of_room = false;
    if (run(db, "BEGIN IMMEDIATE", error) && change(db, data, error) &&
        reserve_room(db, headroom, error) && run(db, "COMMIT", error))
        return true;
    sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
    return false;
}

typedef struct {
    int64_t released;
    int64_t history;
    bool changed;
} Trim;

/* The newest record always stays: the next offset follows from it. */
static bool trim_some(Db *db, void *data, GError **error)
{
    Trim *trim = data;
    g_autoptr(DbQuery) query = db_query(
        db,
        "DELETE FROM records WHERE offset <= ("
        "  SELECT max(offset) FROM (SELECT offset, total FROM records ORDER BY offset LIMIT 2000)"
        "  WHERE offset < ?1"
        "    AND total < (SELECT total FROM records ORDER BY offset DESC LIMIT 1) - ?2"
        "    AND total < (SELECT total FROM records ORDER BY offset LIMIT 1) + (8 << 20))",
        error);
    if (query == NULL)
        return false;
    sqlite3_bind_int64(query, 1, trim->released);
    sqlite3_bind_int64(query, 2, trim->history);
    if (!db_step(db, query, error))
        return false;
    trim->changed = sqlite3_changes(db->handle) > 0;
    return true;
}

/* Pages that a backlog has left go back to the disk. Some stay, for the appends to come. */
static bool shrink_some(Db *db, void *data, GError **error)
{
    Trim *trim = data;
    int64_t spare = 0;
    if (!db_number(db, "SELECT * FROM pragma_freelist_count", &spare, error))
        return false;
    trim->changed = spare * SQLITE_PAGE > HISTORY / 2;
    return !trim->changed || db_script(db, "PRAGMA incremental_vacuum(512)", error);
}

static bool empty_log(Db *db)
{
    return sqlite3_wal_checkpoint_v2(db->handle, NULL, SQLITE_CHECKPOINT_RESTART, NULL, NULL) ==
           SQLITE_OK;
}

/* On a full disk, drops every settled record to make room for new ones. Returns whether the
 * write-ahead log could be emptied, without which another try is pointless. */
static bool give_up_history(SqliteJournal *sqlite)
{
    Db *db = &sqlite->writer;
    Trim trim = {.released = sqlite->released, .changed = true};
    while (empty_log(db))
        if (!trim.changed || !transact(db, trim_some, &trim, 0, NULL))
            return true;
    return false;
}

static bool commit(SqliteJournal *sqlite, DbChange change, void *data, int64_t headroom,
                   GError **error)
{
    Db *db = &sqlite->writer;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&db->lock);
    g_autoptr(GError) failure = NULL;
    bool committed = transact(db, change, data, headroom, &failure);
    if (!committed && db->out_of_room && give_up_history(sqlite))
        committed = transact(db, change, data, headroom, NULL);
    if (!committed) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    /* What went into a file that has been removed is not durable. */
    return !journal_is_lost(&sqlite->base) || store_is_usable(&sqlite->base, error);
}

bool sqlite_trim_step(SqliteJournal *sqlite, bool *has_more, GError **error)
{
    Trim trim = {.released = sqlite->released, .history = HISTORY};
    if (!commit(sqlite, trim_some, &trim, 0, error))
        return false;
    if (!trim.changed && !commit(sqlite, shrink_some, &trim, 0, error))
        return false;
    *has_more = trim.changed;
    return true;
}

typedef struct {
    JournalEntry *entries;
    size_t count;
} Append;

static bool insert_records(Db *db, void *data, GError **error)
{
    const Append *append = data;
    int64_t offset = 0, total = 0;
    if (!db_number(db, "SELECT max(offset) + 1 FROM records", &offset, error) ||
        !db_number(db, "SELECT total + length(record) FROM records ORDER BY offset DESC LIMIT 1",
                   &total, error))
        return false;
    for (JournalEntry *entry = append->entries; entry < append->entries + append->count; entry++) {
        g_autoptr(DbQuery) insert = db_query(db, "INSERT INTO records VALUES (?, ?, ?)", error);
        if (insert == NULL)
            return false;
        entry->offset = offset++;
        total += RECORD_OVERHEAD;
        sqlite3_bind_int64(insert, 1, entry->offset);
        sqlite3_bind_int64(insert, 2, total);
        db_bind_bytes(insert, 3, entry->record);
        total += (int64_t)entry->record.len;
        if (!db_step(db, insert, error))
            return false;
    }
    return true;
}

bool sqlite_append(Journal *journal, JournalEntry *entries, size_t count, GError **error)
{
    SqliteJournal *sqlite = (SqliteJournal *)journal;
    if (!commit(sqlite, insert_records, &(Append){entries, count}, KV_HEADROOM, error))
        return false;
    sqlite_wake_cursors(sqlite);
    int bell = open(sqlite->bell, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (bell >= 0)
        close(bell);
    return true;
}

typedef struct {
    KvTable table;
    const KvItem *items;
    size_t count;
} Put;

static bool store_items(Db *db, void *data, GError **error)
{
    const Put *put = data;
    for (const KvItem *item = put->items; item < put->items + put->count; item++) {
        g_autoptr(DbQuery) query =
            db_query(db,
                     item->value.data != NULL ? "REPLACE INTO shelves VALUES (?, ?, ?)"
                                              : "DELETE FROM shelves WHERE shelf = ? AND name = ?",
                     error);
        if (query == NULL)
            return false;
        sqlite3_bind_int(query, 1, (int)put->table);
        db_bind_bytes(query, 2, item->name);
        if (item->value.data != NULL)
            db_bind_bytes(query, 3, item->value);
        if (!db_step(db, query, error))
            return false;
    }
    return true;
}

bool sqlite_put(Journal *journal, KvTable table, const KvItem *items, size_t count, GError **error)
{
    return commit((SqliteJournal *)journal, store_items, &(Put){table, items, count}, 0, error);
}
