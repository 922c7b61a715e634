/* The SQLite store: one partition, in one database in the state folder. */
#include "sqlite_db.h"

#include "cachetail/base/log.h"
#include "cachetail/base/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#define SQLITE_FILE "journal.db"
/* An empty file. Whoever appends opens and closes it, and inotify tells the other processes. */
#define SQLITE_BELL "journal.bell"
#define SQLITE_PAGE 4096

typedef struct {
    Journal base;
    char *folder;
    char *bell;
    char *wal;
    struct stat database_file; /* as they were when opened */
    struct stat wal_file;
    Db writer; /* not open under JOURNAL_READ */
    int turn;  /* the folder, which is locked while `writer` is used */
    Db reader;
    Db cursor_reader; /* apart, so that no cursor waits while a table is read */

    Worker *watcher;
    int inotify;
    GMutex lock;
    GSList *wakers; /* of the cursors */
    _Atomic int64_t released;
    atomic_bool trim_due;
} SqliteJournal;

/* ---- The state folder, and who owns what is made in it ---- */

static bool folder_fail(GError **error, const char *verb, const char *path)
{
    return error_fail(error, "cannot %s %s: %s%s", verb, path, g_strerror(errno),
                      errno == EACCES ? "; run as the service's user, or set state_dir" : "");
}

/* What root makes goes to the folder's owner, or the service could not open it. SQLite does the
 * same for the files that it keeps beside the database. */
static bool folder_make_file(const char *folder, const char *path, GError **error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0660);
    if (fd < 0)
        return errno == EEXIST || folder_fail(error, "create", path);
    struct stat owner;
    bool done = geteuid() != 0 ||
                (stat(folder, &owner) == 0 && fchown(fd, owner.st_uid, owner.st_gid) == 0) ||
                folder_fail(error, "hand over", path);
    close(fd);
    return done;
}

/* A folder likewise goes to its parent's owner, so that a trial by root does not lock the service
 * out of /var/lib/cachetail/NAME. */
static bool folder_make(const char *path, GError **error)
{
    g_autofree char *whole = g_canonicalize_filename(path, NULL);
    g_autofree char *parent = g_path_get_dirname(whole);
    if (g_file_test(whole, G_FILE_TEST_IS_DIR))
        return true;
    if (!folder_make(parent, error))
        return false;
    if (mkdir(whole, 0750) != 0)
        return errno == EEXIST || folder_fail(error, "create", whole);
    struct stat above;
    return geteuid() != 0 ||
           (stat(parent, &above) == 0 && lchown(whole, above.st_uid, above.st_gid) == 0) ||
           folder_fail(error, "hand over", whole);
}

/* As journal_probe(), for a journal that is yet to be made. */
static char *folder_probe(const char *state_dir, GError **error)
{
    g_autofree char *folder = g_canonicalize_filename(state_dir, NULL);
    struct stat found;
    while (stat(folder, &found) != 0 && errno == ENOENT) {
        g_autofree char *child = folder;
        folder = g_path_get_dirname(child);
    }
    g_autofree char *inside = g_build_filename(folder, ".", NULL); /* fails on a plain file */
    if (access(inside, W_OK | X_OK) == 0)
        return g_strdup_printf("SQLite, to be created in %s", state_dir);
    folder_fail(error, "create a journal under", folder);
    return NULL;
}

/* ---- Claims: a role is a lock on a file in the state folder ---- */

typedef struct {
    JournalClaim base;
    int lock;
} SqliteClaim;

static char *lock_path(const Journal *journal, Role role)
{
    return g_strdup_printf("%s/%s.lock", ((const SqliteJournal *)journal)->folder,
                           store_role_name(role));
}

/* The only way to test a flock() is to take it, which could keep out a service that is starting. So
 * the holder also takes an fcntl() lock, which can be asked about. */
static bool sqlite_count_claims(Journal *journal, Role role, unsigned *count, GError **error)
{
    g_autofree char *path = lock_path(journal, role);
    *count = 0;
    int lock = open(path, O_RDONLY | O_CLOEXEC);
    if (lock < 0)
        return errno == ENOENT || folder_fail(error, "read", path);
    struct flock held = {.l_type = F_WRLCK};
    bool known = fcntl(lock, F_OFD_GETLK, &held) == 0 || folder_fail(error, "read", path);
    *count = held.l_type != F_UNLCK;
    close(lock);
    return known;
}

static JournalClaim *sqlite_claim(Journal *journal, Role role, Waker *waker, GError **error)
{
    SqliteJournal *sqlite = (SqliteJournal *)journal;
    g_autofree char *path = lock_path(journal, role);
    if (!folder_make_file(sqlite->folder, path, error))
        return NULL;
    int lock = open(path, O_RDONLY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0 &&
        fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}) == 0) {
        waker_wake(waker);
        return g_memdup2(&(SqliteClaim){{.journal = journal}, lock}, sizeof(SqliteClaim));
    }
    if (errno == EWOULDBLOCK)
        error_config(error,
                     "another cachetail is already running the %s role in %s; an SQLite journal "
                     "takes one process a role, so stop that one, or use Kafka",
                     store_role_name(role), sqlite->folder);
    else
        folder_fail(error, "lock", path);
    if (lock >= 0)
        close(lock);
    return NULL;
}

static void sqlite_claim_free(JournalClaim *claim)
{
    close(((SqliteClaim *)claim)->lock);
    g_free(claim);
}

/* ---- Reading. What is read is copied out, so no caller holds a transaction open. ---- */

static bool sqlite_bounds(Journal *journal, unsigned partition G_GNUC_UNUSED,
                          unsigned count G_GNUC_UNUSED, Stretch *kept, GError **error)
{
    Db *db = &((SqliteJournal *)journal)->reader;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&db->lock);
    g_autoptr(DbQuery) query = db_query(
        db, "SELECT (SELECT min(offset) FROM records), (SELECT max(offset) + 1 FROM records)", NULL,
        error);
    if (query != NULL)
        *kept = (Stretch){sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1)};
    return query != NULL;
}

static bool sqlite_select(Journal *journal, KvTable table, Bytes prefix, GPtrArray *items,
                          GError **error)
{
    if (journal_is_lost(journal))
        return store_is_usable(journal, error);
    Db *db = &((SqliteJournal *)journal)->reader;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&db->lock);
    g_autoptr(DbQuery) query =
        db_query(db, "SELECT name, value FROM shelves WHERE shelf = ? AND name >= ? ORDER BY name",
                 (DbParameter[]){{.number = table}, {.blob = &prefix}}, error);
    for (bool read = query != NULL; read; read = db_step(db, query, error)) {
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
    int64_t next;
    GString *record;
} SqliteCursor;

static void sqlite_wake_cursors(SqliteJournal *sqlite)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sqlite->lock);
    for (GSList *link = sqlite->wakers; link != NULL; link = link->next)
        waker_wake(link->data);
}

static JournalCursor *sqlite_cursor_new(Journal *journal, Waker *waker,
                                        GError **error G_GNUC_UNUSED)
{
    SqliteJournal *sqlite = (SqliteJournal *)journal;
    SqliteCursor *cursor = g_new(SqliteCursor, 1);
    *cursor = (SqliteCursor){.base = {journal}, .waker = waker, .record = g_string_new(NULL)};
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sqlite->lock);
    sqlite->wakers = g_slist_prepend(sqlite->wakers, waker);
    return &cursor->base;
}

static void sqlite_cursor_free(JournalCursor *base)
{
    SqliteCursor *cursor = (SqliteCursor *)base;
    SqliteJournal *sqlite = (SqliteJournal *)base->journal;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sqlite->lock);
    sqlite->wakers = g_slist_remove(sqlite->wakers, cursor->waker);
    g_string_free(cursor->record, true);
    g_free(cursor);
}

static void sqlite_cursor_seek(JournalCursor *base, unsigned partition G_GNUC_UNUSED,
                               int64_t offset)
{
    SqliteCursor *cursor = (SqliteCursor *)base;
    cursor->reading = true;
    cursor->next = offset;
    waker_wake(cursor->waker);
}

static void sqlite_cursor_drop(JournalCursor *base, unsigned partition G_GNUC_UNUSED)
{
    ((SqliteCursor *)base)->reading = false;
}

static CursorResult sqlite_cursor_next(JournalCursor *base, JournalEntry *entry)
{
    SqliteCursor *cursor = (SqliteCursor *)base;
    if (!cursor->reading)
        return CURSOR_IDLE;
    Db *db = &((SqliteJournal *)base->journal)->cursor_reader;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&db->lock);
    g_autoptr(GError) error = NULL;
    /* From an offset that lies past the end, it goes back to the first record. */
    g_autoptr(DbQuery) query =
        db_query(db,
                 "SELECT offset, record FROM records "
                 "WHERE offset >= iif(?1 > (SELECT max(offset) FROM records) + 1, 0, ?1) "
                 "ORDER BY offset LIMIT 1",
                 &(DbParameter){.number = cursor->next}, &error);
    if (error != NULL)
        log_warning("cannot read the journal: %s", error->message);
    if (query == NULL || sqlite3_data_count(query) == 0)
        return CURSOR_IDLE;
    int64_t offset = sqlite3_column_int64(query, 0);
    bool is_gap = offset != cursor->next;
    cursor->next = offset + !is_gap;
    bytes_append(g_string_truncate(cursor->record, 0), db_column_bytes(query, 1));
    *entry = (JournalEntry){.offset = offset, .record = bytes_of_string(cursor->record)};
    return is_gap ? CURSOR_GAP : CURSOR_ENTRY;
}

/* ---- Writing ---- */

/* On a full disk even a DELETE needs room in the write-ahead log, which can be reused only once
 * its pages are in the database. So no transaction commits before the database's file has room for
 * its pages: the log can then always be emptied, and the journal always trimmed. */

#define HISTORY (64 << 20)     /* bytes of settled records that are kept */
#define RECORD_OVERHEAD 24     /* so that tiny records count too */
#define KV_HEADROOM (64 << 10) /* which appends leave, so that cursors can still be stored */

typedef bool (*DbChange)(Db *db, void *data, GError **error);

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
    if (db_run(db, "BEGIN IMMEDIATE", NULL, error) && change(db, data, error) &&
        reserve_room(db, headroom, error) && db_run(db, "COMMIT", NULL, error))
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
    static const char statement[] =
        "DELETE FROM records WHERE offset <= ("
        "  SELECT max(offset) FROM (SELECT offset, total FROM records ORDER BY offset LIMIT 2000)"
        "  WHERE offset < ?1"
        "    AND total < (SELECT total FROM records ORDER BY offset DESC LIMIT 1) - ?2"
        "    AND total < (SELECT total FROM records ORDER BY offset LIMIT 1) + (8 << 20))";
    if (!db_run(db, statement,
                (DbParameter[]){{.number = trim->released}, {.number = trim->history}}, error))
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

/* Through 3.51.2, SQLite can lose commits if one connection starts the write-ahead log over while
 * another checkpoints it (sqlite.org/wal.html#walresetbug). A commit checkpoints after it has let
 * go of SQLite's write lock, so writers take turns by a lock of ours. Readers never checkpoint, and
 * a writer that closes does so only if it is the last connection. */
static bool commit(SqliteJournal *sqlite, DbChange change, void *data, int64_t headroom,
                   GError **error)
{
    Db *db = &sqlite->writer;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&db->lock);
    if (!db_await_flock(db, sqlite->turn, error))
        return false;
    g_autoptr(GError) failure = NULL;
    bool committed = transact(db, change, data, headroom, &failure);
    if (!committed && db->out_of_room && give_up_history(sqlite))
        committed = transact(db, change, data, headroom, NULL);
    flock(sqlite->turn, LOCK_UN);
    if (!committed) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    /* What went into a file that has been removed is not durable. */
    return !journal_is_lost(&sqlite->base) || store_is_usable(&sqlite->base, error);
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
        entry->offset = offset++;
        total += RECORD_OVERHEAD;
        DbParameter row[] = {
            {.number = entry->offset}, {.number = total}, {.blob = &entry->record}};
        if (!db_run(db, "INSERT INTO records VALUES (?, ?, ?)", row, error))
            return false;
        total += (int64_t)entry->record.len;
    }
    return true;
}

static bool sqlite_append(Journal *journal, JournalEntry *entries, size_t count, GError **error)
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
        const char *statement = item->value.data != NULL
                                    ? "REPLACE INTO shelves VALUES (?, ?, ?)"
                                    : "DELETE FROM shelves WHERE shelf = ? AND name = ?";
        DbParameter row[] = {{.number = put->table}, {.blob = &item->name}, {.blob = &item->value}};
        if (!db_run(db, statement, row, error))
            return false;
    }
    return true;
}

static bool sqlite_put(Journal *journal, KvTable table, const KvItem *items, size_t count,
                       GError **error)
{
    return commit((SqliteJournal *)journal, store_items, &(Put){table, items, count}, 0, error);
}

/* ---- Opening, and watching for appends and for loss ---- */

#define FORMAT 1
#define TRIM_INTERVAL SECOND

/* `total` counts the bytes of all earlier records, so that trimming can tell how old one is. */
static const char schema[] =
    "PRAGMA page_size = %d;"
    "PRAGMA auto_vacuum = INCREMENTAL;"
    "PRAGMA journal_mode = WAL;"
    "BEGIN IMMEDIATE;"
    "CREATE TABLE journal (id TEXT NOT NULL);"
    "INSERT INTO journal VALUES (lower(hex(randomblob(8))));"
    "CREATE TABLE records (offset INTEGER PRIMARY KEY, total INTEGER NOT NULL,"
    "  record BLOB NOT NULL);"
    "CREATE TABLE shelves (shelf INTEGER NOT NULL, name BLOB NOT NULL, value BLOB NOT NULL,"
    "  PRIMARY KEY (shelf, name)) WITHOUT ROWID;"
    "PRAGMA user_version = %d;"
    "COMMIT";

static bool read_identity(SqliteJournal *sqlite, GError **error)
{
    int64_t format = 0;
    if (!db_number(&sqlite->reader, "PRAGMA user_version", &format, error))
        return false;
    if (format == 0)
        return store_fail_absent(error, sqlite->folder);
    if (format != FORMAT)
        return error_config(error,
                            "%s has format %" G_GINT64_FORMAT ", and this release reads format %d; "
                            "run the newer cachetail that wrote it",
                            sqlite->reader.path, format, FORMAT);
    g_autoptr(DbQuery) query = db_query(&sqlite->reader, "SELECT id FROM journal", NULL, error);
    if (query == NULL)
        return false;
    Bytes id = db_column_bytes(query, 0);
    sqlite->base.id = g_strndup((const char *)id.data, id.len);
    return true;
}

static bool open_writer(SqliteJournal *sqlite, const char *path, GError **error)
{
    sqlite->turn = open(sqlite->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (sqlite->turn < 0)
        return folder_fail(error, "open", sqlite->folder);
    return db_open(&sqlite->writer, &sqlite->base, path, true, error);
}

static bool create(SqliteJournal *sqlite, const char *path, GError **error)
{
    Db *db = &sqlite->writer;
    if (!folder_make(sqlite->folder, error) || !folder_make_file(sqlite->folder, path, error) ||
        !folder_make_file(sqlite->folder, sqlite->bell, error) ||
        !open_writer(sqlite, path, error) ||
        !db_await_flock(db, sqlite->turn, error)) /* both roles may start at once */
        return false;
    g_autofree char *script = g_strdup_printf(schema, SQLITE_PAGE, FORMAT);
    int64_t format = 0;
    bool done = db_number(db, "PRAGMA user_version", &format, error) &&
                (format != 0 || db_script(db, script, error));
    flock(sqlite->turn, LOCK_UN);
    return done;
}

static bool open_database(SqliteJournal *sqlite, GError **error)
{
    Journal *journal = &sqlite->base;
    g_autofree char *path = g_build_filename(sqlite->folder, SQLITE_FILE, NULL);
    if (journal->access == JOURNAL_CREATE && !create(sqlite, path, error))
        return false;
    if (stat(path, &sqlite->database_file) != 0)
        return errno == ENOENT ? store_fail_absent(error, sqlite->folder)
                               : folder_fail(error, "open", path);
    if (journal->access == JOURNAL_WRITE && !open_writer(sqlite, path, error))
        return false;
    if (!db_open(&sqlite->reader, journal, path, false, error) || !read_identity(sqlite, error) ||
        !db_open(&sqlite->cursor_reader, journal, path, false, error))
        return false;
    sqlite->wal =
        g_strdup(sqlite3_filename_wal(sqlite3_db_filename(sqlite->reader.handle, "main")));
    return stat(sqlite->wal, &sqlite->wal_file) == 0 || folder_fail(error, "open", sqlite->wal);
}

static bool is_replaced(const char *path, const struct stat *opened)
{
    struct stat now;
    if (stat(path, &now) != 0)
        return errno == ENOENT || errno == ENOTDIR;
    return now.st_dev != opened->st_dev || now.st_ino != opened->st_ino;
}

static void sqlite_look_for_loss(Journal *journal)
{
    SqliteJournal *sqlite = (SqliteJournal *)journal;
    if (is_replaced(sqlite->reader.path, &sqlite->database_file) ||
        is_replaced(sqlite->wal, &sqlite->wal_file))
        store_mark_lost(journal, "the journal in %s has been removed", sqlite->folder);
}

/* Drops some of the released records that are not recent, or else gives some spare pages back. A
 * step is small, so that appends get their turn. Returns how long to wait before the next. */
static int64_t trim_step(SqliteJournal *sqlite)
{
    sqlite->trim_due = false;
    Trim trim = {.released = sqlite->released, .history = HISTORY};
    g_autoptr(GError) error = NULL;
    bool done = commit(sqlite, trim_some, &trim, 0, &error) &&
                (trim.changed || commit(sqlite, shrink_some, &trim, 0, &error));
    if (!done && store_is_usable(&sqlite->base, NULL))
        log_warning("cannot trim the journal: %s", error->message);
    if (!done || !trim.changed)
        return TRIM_INTERVAL;
    sqlite->trim_due = true;
    return MILLISECOND;
}

/* Wakes the cursors when another process has appended, and trims. At rest it wakes only for the
 * watchdog. It sleeps in poll(), so worker_wait() just takes the wake-up. */
static void watch_and_trim(Worker *worker, void *data)
{
    SqliteJournal *sqlite = data;
    int64_t trim_at = 0;
    while (worker_wait(worker, 0)) {
        char events[4096];
        if (read(sqlite->inotify, events, sizeof events) > 0)
            sqlite_wake_cursors(sqlite);
        if (sqlite->trim_due && clock_now() >= trim_at) {
            int64_t interval = trim_step(sqlite);
            trim_at = clock_now() + interval;
        }
        int64_t pause = sqlite->trim_due ? MAX(trim_at - clock_now(), MILLISECOND) : 10 * SECOND;
        struct pollfd polled[] = {{sqlite->inotify, POLLIN, 0},
                                  {waker_fd(worker_waker(worker)), POLLIN, 0}};
        poll(polled, G_N_ELEMENTS(polled), (int)(pause / MILLISECOND));
    }
}

static bool start_watcher(SqliteJournal *sqlite, GError **error)
{
    sqlite->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (sqlite->inotify < 0 ||
        inotify_add_watch(sqlite->inotify, sqlite->folder, IN_CLOSE_WRITE | IN_DELETE) < 0)
        return error_fail(error, "cannot watch %s: %s; see the sysctl settings under fs.inotify",
                          sqlite->folder, g_strerror(errno));
    sqlite->watcher = worker_start("journal", watch_and_trim, sqlite);
    return true;
}

static Journal *sqlite_open(const Config *config, JournalAccess access, GError **error)
{
    SqliteJournal *sqlite = g_new(SqliteJournal, 1);
    *sqlite = (SqliteJournal){.base = {.store = &sqlite_store, .access = access, .partitions = 1},
                              .folder = g_strdup(config->state_dir),
                              .bell = g_build_filename(config->state_dir, SQLITE_BELL, NULL),
                              .turn = -1,
                              .inotify = -1};
    if (open_database(sqlite, error) && start_watcher(sqlite, error))
        return &sqlite->base;
    journal_close(&sqlite->base);
    return NULL;
}

static void sqlite_close(Journal *journal)
{
    SqliteJournal *sqlite = (SqliteJournal *)journal;
    worker_join(sqlite->watcher);
    if (sqlite->inotify >= 0)
        close(sqlite->inotify);
    db_close(&sqlite->cursor_reader);
    db_close(&sqlite->reader);
    db_close(&sqlite->writer);
    if (sqlite->turn >= 0)
        close(sqlite->turn);
    g_mutex_clear(&sqlite->lock);
    g_free(sqlite->folder);
    g_free(sqlite->bell);
    g_free(sqlite->wal);
}

static char *sqlite_probe(const Config *config, GError **error)
{
    g_autofree char *path = g_build_filename(config->state_dir, SQLITE_FILE, NULL);
    if (access(path, F_OK) != 0)
        return folder_probe(config->state_dir, error);
    if (access(path, R_OK | W_OK) != 0) {
        folder_fail(error, "write to", path);
        return NULL;
    }
    g_autoptr(Journal) journal = sqlite_open(config, JOURNAL_READ, error);
    return journal != NULL ? g_strdup_printf("SQLite, in %s", path) : NULL;
}

static void sqlite_release(Journal *journal, int64_t offset)
{
    SqliteJournal *sqlite = (SqliteJournal *)journal;
    if (atomic_exchange(&sqlite->released, offset) != offset &&
        !atomic_exchange(&sqlite->trim_due, true))
        waker_wake(worker_waker(sqlite->watcher));
}

const Store sqlite_store = {
    .open = sqlite_open,
    .probe = sqlite_probe,
    .close = sqlite_close,
    .look_for_loss = sqlite_look_for_loss,
    .append = sqlite_append,
    .bounds = sqlite_bounds,
    .release = sqlite_release,
    .put = sqlite_put,
    .select = sqlite_select,
    .cursor_new = sqlite_cursor_new,
    .cursor_free = sqlite_cursor_free,
    .cursor_seek = sqlite_cursor_seek,
    .cursor_drop = sqlite_cursor_drop,
    .cursor_next = sqlite_cursor_next,
    .claim = sqlite_claim,
    .claim_free = sqlite_claim_free,
    .count_claims = sqlite_count_claims,
};
