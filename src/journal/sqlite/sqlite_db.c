#include "sqlite_db.h"

#include <errno.h>
#include <sys/file.h>

#define GROWTH_STEP (512 << 10)

/* SQLite's own handler sleeps for up to 100 ms at a time, and cannot be interrupted. */
static int wait_for_lock(void *data, int attempts)
{
    Db *db = data;
    if (attempts == 0)
        db->busy_since = clock_now();
    g_usleep(attempts < 100 ? 200 : 2 * MILLISECOND);
    return store_is_usable(db->journal, NULL) && clock_now() - db->busy_since < STORE_PATIENCE;
}

bool db_await_flock(Db *db, int file, GError **error)
{
    for (int attempts = 0; flock(file, LOCK_EX | LOCK_NB) != 0; attempts++) {
        if (errno != EWOULDBLOCK)
            return error_fail(error, "%s: cannot lock: %s", db->path, g_strerror(errno));
        if (!wait_for_lock(db, attempts))
            return error_fail(error, "%s: %s", db->path, sqlite3_errstr(SQLITE_BUSY));
    }
    return true;
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

/* Describes the connection's last failure, and returns false. */
static bool db_fail(Db *db, GError **error)
{
    int code = sqlite3_errcode(db->handle);
    const char *problem = sqlite3_errmsg(db->handle);
    db->out_of_room = code == SQLITE_FULL || code == SQLITE_IOERR;
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return error_fail(error, "%s: %s; remove it, and cachetail starts anew with a sweep",
                          db->path, problem);
    int cause = sqlite3_system_errno(db->handle);
    if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && cause != 0)
        return error_fail(error, "%s: %s (%s)", db->path, problem, g_strerror(cause));
    return error_fail(error, "%s: %s", db->path, problem);
}

bool db_open(Db *db, Journal *journal, const char *path, bool writable, GError **error)
{
    db->journal = journal;
    db->path = g_strdup(path);
    db->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
    int flags = SQLITE_OPEN_NOMUTEX | (writable ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY);
    if (sqlite3_open_v2(path, &db->handle, flags, NULL) != SQLITE_OK)
        return db_fail(db, error);
    sqlite3_busy_handler(db->handle, wait_for_lock, db);
    /* The log's file stays, so readers create none, and a full disk cannot take its room. */
    sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_CHUNK_SIZE, &(int){GROWTH_STEP});
    /* Only FULL keeps a power cut from undoing an append, whose offset would then be used twice. */
    return db_script(db,
                     "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
                     "PRAGMA cache_size = -1024; PRAGMA temp_store = MEMORY",
                     error);
}

void db_close(Db *db)
{
    g_clear_pointer(&db->statements, g_hash_table_unref);
    sqlite3_close(db->handle);
    g_free(db->path);
    g_mutex_clear(&db->lock);
}

bool db_script(Db *db, const char *sql, GError **error)
{
    return sqlite3_exec(db->handle, sql, NULL, NULL, NULL) == SQLITE_OK || db_fail(db, error);
}

bool db_step(Db *db, DbQuery *query, GError **error)
{
    int result = sqlite3_step(query);
    return result == SQLITE_ROW || result == SQLITE_DONE || db_fail(db, error);
}

DbQuery *db_query(Db *db, const char *sql, const DbParameter *parameters, GError **error)
{
    g_autoptr(DbQuery) query = g_hash_table_lookup(db->statements, sql);
    if (query == NULL) {
        if (sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &query, NULL) !=
            SQLITE_OK) {
            db_fail(db, error);
            return NULL;
        }
        g_hash_table_insert(db->statements, (void *)sql, query);
    }
    for (int i = 0; parameters != NULL && i < sqlite3_bind_parameter_count(query); i++) {
        const Bytes *blob = parameters[i].blob;
        if (blob == NULL)
            sqlite3_bind_int64(query, i + 1, parameters[i].number);
        else
            sqlite3_bind_blob64(query, i + 1, blob->len > 0 ? (const void *)blob->data : "",
                                blob->len, SQLITE_STATIC);
    }
    return db_step(db, query, error) ? g_steal_pointer(&query) : NULL;
}

bool db_run(Db *db, const char *sql, const DbParameter *parameters, GError **error)
{
    g_autoptr(DbQuery) query = db_query(db, sql, parameters, error);
    return query != NULL;
}

bool db_number(Db *db, const char *sql, int64_t *number, GError **error)
{
    g_autoptr(DbQuery) query = db_query(db, sql, NULL, error);
    if (query != NULL)
        *number = sqlite3_column_int64(query, 0);
    return query != NULL;
}

Bytes db_column_bytes(DbQuery *query, int index)
{
    const void *data = sqlite3_column_blob(query, index);
    return bytes_of(data != NULL ? data : "", sqlite3_column_bytes(query, index));
}
