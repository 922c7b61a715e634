/* One connection to the SQLite journal. */
#pragma once

#include "../store.h"

#include <sqlite3.h>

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

/* Takes an exclusive flock(), with the patience that the connection has for SQLite's own locks. */
bool db_await_flock(Db *db, int file, GError **error);

bool db_script(Db *db, const char *sql, GError **error);

/* What takes the place of a `?`: the blob, or if that is NULL, the number. */
typedef struct {
    int64_t number;
    const Bytes *blob;
} DbParameter;

/* Runs a statement to its first row, if it has any. `sql` is a literal, and is prepared once.
 * Declare the result g_autoptr(DbQuery), which resets it: a statement that is left running would
 * keep the write-ahead log from being reused. */
typedef sqlite3_stmt DbQuery;
DbQuery *db_query(Db *db, const char *sql, const DbParameter *parameters, GError **error);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DbQuery, sqlite3_reset)

/* Moves on to the next row, if there is one. */
bool db_step(Db *db, DbQuery *query, GError **error);

/* For a statement with no answer, and for one with one number as its answer. */
bool db_run(Db *db, const char *sql, const DbParameter *parameters, GError **error);
bool db_number(Db *db, const char *sql, int64_t *number, GError **error);

Bytes db_column_bytes(DbQuery *query, int index);
