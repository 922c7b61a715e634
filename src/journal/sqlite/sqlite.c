/* Opens the SQLite journal, and watches it for appends and for loss. */
#include "sqlite.h"

#include "cachetail/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <unistd.h>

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
    g_autoptr(DbQuery) query = db_query(&sqlite->reader, "SELECT id FROM journal", error);
    if (query == NULL || !db_step(&sqlite->reader, query, error))
        return false;
    Bytes id = db_column_bytes(query, 0);
    sqlite->base.id = g_strndup((const char *)id.data, id.len);
    return true;
}

static bool create(SqliteJournal *sqlite, const char *path, GError **error)
{
    if (!folder_make(sqlite->folder, error))
        return false;
    int folder = open(sqlite->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return folder_fail(error, "open", sqlite->folder);
    flock(folder, LOCK_EX); /* both roles may start at once */
    g_autofree char *script = g_strdup_printf(schema, SQLITE_PAGE, FORMAT);
    int64_t format = 0;
    bool done = folder_make_file(sqlite->folder, path, error) &&
                folder_make_file(sqlite->folder, sqlite->bell, error) &&
                db_open(&sqlite->writer, &sqlite->base, path, true, error) &&
                db_number(&sqlite->writer, "PRAGMA user_version", &format, error) &&
                (format != 0 || db_script(&sqlite->writer, script, error));
    close(folder);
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
    if (journal->access == JOURNAL_WRITE && !db_open(&sqlite->writer, journal, path, true, error))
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

/* Returns how long to wait before the next step. */
static int64_t trim(SqliteJournal *sqlite)
{
    sqlite->trim_due = false;
    bool has_more = false;
    g_autoptr(GError) error = NULL;
    if (!sqlite_trim_step(sqlite, &has_more, &error) && store_is_usable(&sqlite->base, NULL))
        log_warning("cannot trim the journal: %s", error->message);
    if (!has_more)
        return TRIM_INTERVAL;
    sqlite->trim_due = true;
    return MILLISECOND;
}

/* Wakes the cursors when another process has appended, and trims. At rest it wakes only for the
 * watchdog. It sleeps in poll(), so worker_wait() just takes the wake-up. */
static void watch_and_trim(Worker *worker, void *data)
{
    SqliteJournal *sqlite = data;
    struct pollfd polled[] = {{sqlite->inotify, POLLIN, 0},
                              {waker_fd(worker_waker(worker)), POLLIN, 0}};
    int64_t trim_at = 0;
    while (worker_wait(worker, 0)) {
        char events[4096];
        if (read(sqlite->inotify, events, sizeof events) > 0)
            sqlite_wake_cursors(sqlite);
        if (sqlite->trim_due && clock_now() >= trim_at) {
            int64_t interval = trim(sqlite);
            trim_at = clock_now() + interval;
        }
        int64_t pause = sqlite->trim_due ? MAX(trim_at - clock_now(), MILLISECOND) : 10 * SECOND;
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
    .claim_holds = sqlite_claim_holds,
    .count_claims = sqlite_count_claims,
};
