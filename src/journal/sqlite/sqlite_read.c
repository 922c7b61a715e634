/* Reads the SQLite journal. What is read is copied out, so no caller holds a transaction open. */
#include "sqlite.h"

#include "cachetail/base/log.h"

static bool read_bounds(Db *db, int64_t *first, int64_t *end, GError **error)
{
    g_autoptr(DbQuery) query = db_query(
        db, "SELECT (SELECT min(offset) FROM records), (SELECT max(offset) + 1 FROM records)",
        error);
    if (query == NULL || !db_step(db, query, error))
        return false;
    *first = sqlite3_column_int64(query, 0);
    *end = sqlite3_column_int64(query, 1);
    return true;
}

bool sqlite_bounds(Journal *journal, unsigned partition G_GNUC_UNUSED, int64_t *first, int64_t *end,
                   GError **error)
{
    Db *db = &((SqliteJournal *)journal)->reader;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&db->lock);
    return read_bounds(db, first, end, error);
}

bool sqlite_select(Journal *journal, KvTable table, Bytes prefix, GPtrArray *items, GError **error)
{
    if (journal_is_lost(journal))
        return store_is_usable(journal, error);
    Db *db = &((SqliteJournal *)journal)->reader;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&db->lock);
    g_autoptr(DbQuery) query = db_query(
        db, "SELECT name, value FROM shelves WHERE shelf = ? AND name >= ? ORDER BY name", error);
    if (query == NULL)
        return false;
    sqlite3_bind_int(query, 1, (int)table);
    db_bind_bytes(query, 2, prefix);
    while (db_step(db, query, error)) {
        if (sqlite3_data_count(query) == 0 || !store_has_prefix(db_column_bytes(query, 0), prefix))
            return true;
        g_ptr_array_add(items,
                        store_item_new(db_column_bytes(query, 0), db_column_bytes(query, 1)));
    }
    return false;
}

typedef struct {
    JournalCursor base;
    Waker *waker;
    bool reading;
    bool within_bounds; /* `next` is known not to lie past the end */
    int64_t next;
    GString *record;
} SqliteCursor;

void sqlite_wake_cursors(SqliteJournal *sqlite)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sqlite->lock);
    for (GSList *link = sqlite->wakers; link != NULL; link = link->next)
        waker_wake(link->data);
}

JournalCursor *sqlite_cursor_new(Journal *journal, Waker *waker, GError **error G_GNUC_UNUSED)
{
    SqliteJournal *sqlite = (SqliteJournal *)journal;
    SqliteCursor *cursor = g_new(SqliteCursor, 1);
    *cursor = (SqliteCursor){.base = {journal}, .waker = waker, .record = g_string_new(NULL)};
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sqlite->lock);
    sqlite->wakers = g_slist_prepend(sqlite->wakers, waker);
    return &cursor->base;
}

void sqlite_cursor_free(JournalCursor *base)
{
    SqliteCursor *cursor = (SqliteCursor *)base;
    SqliteJournal *sqlite = (SqliteJournal *)base->journal;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sqlite->lock);
    sqlite->wakers = g_slist_remove(sqlite->wakers, cursor->waker);
    g_string_free(cursor->record, true);
    g_free(cursor);
}

void sqlite_cursor_seek(JournalCursor *base, unsigned partition G_GNUC_UNUSED, int64_t offset)
{
    SqliteCursor *cursor = (SqliteCursor *)base;
    cursor->reading = true;
    cursor->within_bounds = false;
    cursor->next = offset;
    waker_wake(cursor->waker);
}

void sqlite_cursor_drop(JournalCursor *base, unsigned partition G_GNUC_UNUSED)
{
    ((SqliteCursor *)base)->reading = false;
}

static CursorResult skip_to(SqliteCursor *cursor, int64_t offset, JournalEntry *entry)
{
    cursor->next = offset;
    *entry = (JournalEntry){.offset = offset};
    return CURSOR_GAP;
}

static CursorResult read_next(SqliteCursor *cursor, Db *db, JournalEntry *entry, GError **error)
{
    if (!cursor->within_bounds) {
        int64_t first = 0, end = 0;
        if (!read_bounds(db, &first, &end, error))
            return CURSOR_IDLE;
        cursor->within_bounds = true;
        if (cursor->next > end)
            return skip_to(cursor, first, entry);
    }
    g_autoptr(DbQuery) query = db_query(
        db, "SELECT offset, record FROM records WHERE offset >= ? ORDER BY offset LIMIT 1", error);
    if (query == NULL)
        return CURSOR_IDLE;
    sqlite3_bind_int64(query, 1, cursor->next);
    if (!db_step(db, query, error) || sqlite3_data_count(query) == 0)
        return CURSOR_IDLE;
    if (sqlite3_column_int64(query, 0) != cursor->next)
        return skip_to(cursor, sqlite3_column_int64(query, 0), entry);
    bytes_append(g_string_truncate(cursor->record, 0), db_column_bytes(query, 1));
    *entry = (JournalEntry){.offset = cursor->next++, .record = bytes_of_string(cursor->record)};
    return CURSOR_ENTRY;
}

CursorResult sqlite_cursor_next(JournalCursor *base, JournalEntry *entry)
{
    SqliteCursor *cursor = (SqliteCursor *)base;
    if (!cursor->reading)
        return CURSOR_IDLE;
    Db *db = &((SqliteJournal *)base->journal)->cursor_reader;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&db->lock);
    g_autoptr(GError) error = NULL;
    CursorResult result = read_next(cursor, db, entry, &error);
    if (error != NULL)
        log_warning("cannot read the journal: %s", error->message);
    return result;
}
