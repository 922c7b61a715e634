/* Reads the SQLite journal. What is read is copied out, so no caller holds a transaction open. */
#include "sqlite.h"

#include "cachetail/base/log.h"

#define PAGE_OF_ITEMS (256 << 10)

static bool read_bounds(Db *db, int64_t *first, int64_t *end, GError **error)
{
    g_autoptr(Query) query = db_query(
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

/* Copies the next few items, from the name `from` on, end to end into `text`. */
static bool read_page(Db *db, KvTable table, Bytes prefix, Bytes from, GString *text, GArray *items,
                      GError **error)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&db->lock);
    g_autoptr(Query) query = db_query(
        db, "SELECT name, value FROM shelves WHERE shelf = ? AND name >= ? ORDER BY name", error);
    if (query == NULL)
        return false;
    sqlite3_bind_int(query, 1, (int)table);
    db_bind_bytes(query, 2, from);
    while (text->len < PAGE_OF_ITEMS) {
        if (!db_step(db, query, error))
            return false;
        if (sqlite3_data_count(query) == 0 || !store_has_prefix(db_column_bytes(query, 0), prefix))
            break;
        KvItem item = {db_column_bytes(query, 0), db_column_bytes(query, 1)};
        bytes_append(text, item.name);
        bytes_append(text, item.value);
        g_array_append_val(items, item);
    }
    return true;
}

bool sqlite_each(Journal *journal, KvTable table, Bytes prefix, KvVisitor visit, void *data,
                 GError **error)
{
    g_autoptr(GString) from = g_string_new(NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(KvItem));
    bytes_append(from, prefix);
    journal_is_lost(journal);
    do {
        if (!store_is_usable(journal, error) ||
            !read_page(&((SqliteJournal *)journal)->reader, table, prefix, bytes_of_string(from),
                       g_string_truncate(text, 0), g_array_set_size(items, 0), error))
            return false;
        const uint8_t *next = (const uint8_t *)text->str;
        KvItem item = {0};
        for (guint i = 0; i < items->len; i++) {
            item = g_array_index(items, KvItem, i);
            item.name.data = next;
            item.value.data = next + item.name.len;
            next += item.name.len + item.value.len;
            if (!visit(&item, data))
                return true;
        }
        bytes_append(g_string_truncate(from, 0), item.name);
        g_string_append_c(from, '\0'); /* the least name after the last */
    } while (text->len >= PAGE_OF_ITEMS);
    return true;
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
    g_autoptr(Query) query = db_query(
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
    Db *db = &((SqliteJournal *)base->journal)->reader;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&db->lock);
    g_autoptr(GError) error = NULL;
    CursorResult result = read_next(cursor, db, entry, &error);
    if (error != NULL)
        log_warning("cannot read the journal: %s", error->message);
    return result;
}
