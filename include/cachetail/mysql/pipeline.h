/* Several statements in one round trip, with their rows handed over as they arrive. */
#pragma once

#include "cachetail/mysql/sql.h"

typedef enum {
    SQL_TEXT, /* dates and times too */
    SQL_NUMBER,
    SQL_BINARY,
    SQL_BITS, /* a number in big-endian bytes */
    SQL_JSON, /* MySQL's; MariaDB's is text */
} SqlKind;

typedef struct {
    Bytes name;
    SqlKind kind;
} SqlColumn;

/* It lasts for the visit. */
typedef struct {
    size_t statement; /* from 0 */
    size_t count;
    const SqlColumn *columns;
    const Bytes *cells; /* .data is NULL for NULL, and otherwise followed by a NUL */
} SqlRow;

typedef void SqlVisit(const SqlRow *row, void *data);

/* Until it is allowed, sql_pipeline() takes only one statement. */
bool sql_allow_pipelines(Sql *sql, GError **error);
bool sql_forbid_pipelines(Sql *sql, GError **error);

/* The statements are divided by semicolons. It stops at the first that fails. If it is still
 * reading at `deadline`, it fails and leaves the connection unusable. */
bool sql_pipeline(Sql *sql, Bytes statements, int64_t deadline, SqlVisit *visit, void *data,
                  GError **error);
