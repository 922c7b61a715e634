/* A connection to MySQL or MariaDB, for one thread at a time. It speaks utf8mb4, in UTC, with an
 * empty sql_mode and autocommit on. It cannot write, and no call waits on the network for ever. */
#pragma once

#include "cachetail/base/bytes.h"
#include "cachetail/base/clock.h"
#include "cachetail/config/config.h"
#include "cachetail/mysql/literal.h"

#define SQL_TIMEOUT (10 * SECOND)

typedef struct Sql Sql;

/* `timeout` bounds each wait for the server's answer. A refused login is an ERROR_CONFIG. */
Sql *sql_connect(const MysqlConfig *config, const Endpoint *endpoint, int64_t timeout,
                 GError **error);
void sql_close(Sql *sql);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sql, sql_close)

/* Breaks every connection of the process, so that threads that wait on one can stop. */
void sql_interrupt_all(void);

/* "host:port" */
const char *sql_label(const Sql *sql);

/* The server's number for the last error, or 0. */
unsigned sql_error_number(Sql *sql);

/* Whether the last statement had wrong syntax, an unknown name, or no right to one. */
bool sql_was_refused(Sql *sql);

/* For a connection whose statements come from the configuration: from now on, one that is refused
 * is an ERROR_CONFIG. */
void sql_blame_config(Sql *sql);

/* Whether the server still answers on this connection. */
bool sql_is_healthy(Sql *sql);

/* Makes `database` the one that unqualified table names refer to. Free if it already is. */
bool sql_use(Sql *sql, const char *database, GError **error);

typedef struct {
    char *name;
    char *column_type; /* roughly as information_schema would give it: enough to tell its shape */
} SqlField;

/* A statement's whole result. One that returns no result set has no fields. */
typedef struct {
    size_t field_count;
    SqlField *fields;
    size_t row_count;
    Bytes *cells; /* row after row; .data is NULL for NULL, and otherwise followed by a NUL */
    GStringChunk *storage;
} SqlResult;

SqlResult *sql_query(Sql *sql, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* A result of more than `most_rows` rows, or 64 MB, is an ERROR_TOO_LARGE. The connection is then
 * unusable. After sql_allow_pipelines(), a SELECT may be followed by one statement with no result.
 */
SqlResult *sql_query_bounded(Sql *sql, Bytes statement, size_t most_rows, GError **error);

/* For a statement whose result does not matter. */
bool sql_execute(Sql *sql, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);

void sql_result_free(SqlResult *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SqlResult, sql_result_free)

/* "" for NULL, and for a row or field that is not there. */
const char *sql_text(const SqlResult *result, size_t row, size_t field);
uint64_t sql_number(const SqlResult *result, size_t row, size_t field);

/* For rows of a name and a value, as SHOW STATUS gives. Ignores case. "" if there is none. */
const char *sql_value_of(const SqlResult *result, const char *name);

/* Ignores case. SIZE_MAX if there is none. */
size_t sql_field_index(const SqlResult *result, const char *name);
