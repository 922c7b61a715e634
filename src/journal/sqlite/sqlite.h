/* The SQLite store: one partition, in one database in the state folder. */
#pragma once

#include "../store.h"

#include "cachetail/base/worker.h"

#include <sqlite3.h>
#include <sys/stat.h>

#define SQLITE_FILE "journal.db"
/* An empty file. Whoever appends opens and closes it, and inotify tells the other processes. */
#define SQLITE_BELL "journal.bell"
#define SQLITE_PAGE 4096

/* ---- sqlite_db.c: a connection ---- */

typedef struct {
    GMutex lock; /* held around every use */
    sqlite3 *handle;
    GHashTable *statements; /* by the address of their text */
    Journal *journal;
    char *path;
    int64_t busy_since;
    bool out_of_room; /* the last failure may be a full disk */
} Db;

/* Never creates the file. */
bool db_open(Db *db, Journal *journal, const char *path, bool writable, GError **error);
void db_close(Db *db);

/* Describes the connection's last failure, and returns false. */
bool db_fail(Db *db, GError **error);

bool db_script(Db *db, const char *sql, GError **error);

/* `sql` is a literal, and is prepared once. Declare the result g_autoptr(DbQuery), which resets it:
 * a statement that is left running would keep the write-ahead log from being reused. */
typedef sqlite3_stmt DbQuery;
DbQuery *db_query(Db *db, const char *sql, GError **error);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DbQuery, sqlite3_reset)

/* Runs a query to its first row, if it has any. */
bool db_step(Db *db, DbQuery *query, GError **error);

/* For a query with one number as its answer. */
bool db_number(Db *db, const char *sql, int64_t *number, GError **error);

void db_bind_bytes(DbQuery *query, int index, Bytes bytes);
Bytes db_column_bytes(DbQuery *query, int index);

/* ---- sqlite_folder.c ---- */

/* "cannot VERB PATH", with errno. Returns false. */
bool folder_fail(GError **error, const char *verb, const char *path);

/* Both succeed if it exists. */
bool folder_make(const char *path, GError **error);
bool folder_make_file(const char *folder, const char *path, GError **error);

/* As journal_probe(), for a journal that is yet to be made. */
char *folder_probe(const char *state_dir, GError **error);

/* ---- sqlite_claim.c ---- */

JournalClaim *sqlite_claim(Journal *journal, Role role, Waker *waker, GError **error);
bool sqlite_count_claims(Journal *journal, Role role, unsigned *count, GError **error);
void sqlite_claim_free(JournalClaim *claim);
bool sqlite_claim_holds(JournalClaim *claim, unsigned partition);

/* ---- sqlite.c: opening ---- */

typedef struct {
    Journal base;
    char *folder;
    char *bell;
    char *wal;
    struct stat database_file; /* as they were when opened */
    struct stat wal_file;
    Db writer; /* not open under JOURNAL_READ */
    Db reader;
    Db cursor_reader; /* apart, so that no cursor waits while a table is read */

    Worker *watcher;
    int inotify;
    GMutex lock;
    GSList *wakers; /* of the cursors */
    _Atomic int64_t released;
    atomic_bool trim_due;
} SqliteJournal;

/* ---- sqlite_write.c ---- */

bool sqlite_append(Journal *journal, JournalEntry *entries, size_t count, GError **error);
bool sqlite_put(Journal *journal, KvTable table, const KvItem *items, size_t count, GError **error);

/* Drops some of the released records that are not recent, or else gives some spare pages back.
 * A step is small, so that appends get their turn. *has_more is false once there is nothing to do.
 */
bool sqlite_trim_step(SqliteJournal *sqlite, bool *has_more, GError **error);

/* ---- sqlite_read.c ---- */

bool sqlite_bounds(Journal *journal, unsigned partition, int64_t *first, int64_t *end,
                   GError **error);
bool sqlite_select(Journal *journal, KvTable table, Bytes prefix, GPtrArray *items, GError **error);
JournalCursor *sqlite_cursor_new(Journal *journal, Waker *waker, GError **error);
void sqlite_cursor_free(JournalCursor *base);
void sqlite_cursor_seek(JournalCursor *base, unsigned partition, int64_t offset);
void sqlite_cursor_drop(JournalCursor *base, unsigned partition);
CursorResult sqlite_cursor_next(JournalCursor *base, JournalEntry *entry);
void sqlite_wake_cursors(SqliteJournal *sqlite);
