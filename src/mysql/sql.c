#include "handle.h"

#include "cachetail/base/error.h"
#include "cachetail/mysql/pipeline.h"

#include <errmsg.h>
#include <mysqld_error.h>
#include <sys/socket.h>
#include <unistd.h>

#define CONNECT_SECONDS 5

static GMutex lock;
static GSList *connections;

static void end_thread(void *unused G_GNUC_UNUSED)
{
    mysql_thread_end();
}

static void prepare_library(void)
{
    static gsize once;
    static GPrivate thread = G_PRIVATE_INIT(end_thread);
    if (g_once_init_enter(&once)) {
        mysql_library_init(0, NULL, NULL);
        g_once_init_leave(&once, 1);
    }
    g_private_set(&thread, &once);
}

static void set_options(MYSQL *handle, bool local, int64_t timeout)
{
    unsigned connect = CONNECT_SECONDS, seconds = (unsigned)(timeout / SECOND), no = 0;
    /* The protocol is named, or "localhost" would mean the default Unix socket, whatever the port.
     */
    unsigned protocol = local ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
    unsigned long largest_event = 1UL << 30;
    mysql_options(handle, MYSQL_OPT_CONNECT_TIMEOUT, &connect);
    mysql_options(handle, MYSQL_OPT_READ_TIMEOUT, &seconds);
    mysql_options(handle, MYSQL_OPT_WRITE_TIMEOUT, &seconds);
    mysql_options(handle, MYSQL_OPT_PROTOCOL, &protocol);
    mysql_options(handle, MYSQL_OPT_LOCAL_INFILE, &no);
    mysql_options(handle, MYSQL_OPT_MAX_ALLOWED_PACKET, &largest_event);
    mysql_options(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
}

Sql *sql_connect(const MysqlConfig *config, const Endpoint *endpoint, int64_t timeout,
                 GError **error)
{
    prepare_library();
    g_autoptr(Sql) sql = g_new(Sql, 1);
    *sql = (Sql){.handle = mysql_init(NULL), .label = g_strdup(endpoint->label), .socket = -1};
    bool local = endpoint->host[0] == '/';
    set_options(sql->handle, local, timeout);
    sql_set_tls(sql->handle, &config->tls);
    if (mysql_real_connect(sql->handle, local ? NULL : endpoint->host, config->user,
                           config->password != NULL ? config->password : "", NULL, endpoint->port,
                           local ? endpoint->host : NULL, 0) == NULL) {
        const char *remedy = sql_tls_remedy(sql->handle, &config->tls);
        if (remedy != NULL)
            error_fail(error, "MySQL %s: %s; %s", sql->label, mysql_error(sql->handle), remedy);
        else
            sql_fail(sql, error);
        return NULL;
    }
#ifdef MARIADB_BASE_VERSION
    sql->socket = dup(mysql_get_socket(sql->handle));
#else
    sql->socket = dup(sql->handle->net.fd);
#endif
    g_mutex_lock(&lock);
    connections = g_slist_prepend(connections, sql);
    g_mutex_unlock(&lock);

    /* A reader that its journal holds up must not be dropped for it, hence the long time-outs.
     * MySQL can be told to hide the primary key that it generates, which is in the rows.
     * dictionary.c relies on statistics not being cached. */
    if (!sql_execute(sql, error,
                     "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', autocommit = 1, "
                     "sql_select_limit = 18446744073709551615, sql_quote_show_create = 1, "
                     "lock_wait_timeout = 5, net_write_timeout = 86400, wait_timeout = 86400 "
                     "/*!80011 , information_schema_stats_expiry = 0 */ "
                     "/*!80030 , show_gipk_in_create_table_and_information_schema = ON */"))
        return NULL;
    /* A SELECT of the user's may call a function that writes, which runs even under LIMIT 0. */
    if (!sql_execute(sql, error, "SET SESSION TRANSACTION READ ONLY"))
        return NULL;
    return g_steal_pointer(&sql);
}

void sql_close(Sql *sql)
{
    if (sql == NULL)
        return;
    g_mutex_lock(&lock);
    connections = g_slist_remove(connections, sql);
    g_mutex_unlock(&lock);
    mysql_close(sql->handle);
    if (sql->socket >= 0)
        close(sql->socket);
    g_free(sql->label);
    g_free(sql->database);
    g_free(sql);
}

bool sql_use(Sql *sql, const char *database, GError **error)
{
    if (g_strcmp0(sql->database, database) == 0)
        return true;
    if (mysql_select_db(sql->handle, database) != 0)
        return sql_fail(sql, error);
    g_free(sql->database);
    sql->database = g_strdup(database);
    return true;
}

/* Makes the connection fail from now on. From any thread. */
static void sql_break(Sql *sql)
{
    shutdown(sql->socket, SHUT_RDWR);
}

void sql_interrupt_all(void)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    for (GSList *link = connections; link != NULL; link = link->next)
        sql_break(link->data);
}

const char *sql_label(const Sql *sql)
{
    return sql->label;
}

unsigned sql_error_number(Sql *sql)
{
    return mysql_errno(sql->handle);
}

bool sql_was_refused(Sql *sql)
{
    return g_str_has_prefix(mysql_sqlstate(sql->handle), "42");
}

void sql_blame_config(Sql *sql)
{
    sql->blames_config = true;
}

bool sql_is_healthy(Sql *sql)
{
    return mysql_ping(sql->handle) == 0;
}

bool sql_fail(Sql *sql, GError **error)
{
    const char *message = mysql_error(sql->handle);
    switch (mysql_errno(sql->handle)) {
    case ER_ACCESS_DENIED_ERROR:
        return error_config(error, "MySQL %s: %s; check mysql.user, its password and its grants",
                            sql->label, message);
    case ER_SPECIFIC_ACCESS_DENIED_ERROR:
        return error_config(
            error,
            "MySQL %s: %s; GRANT SELECT, SHOW VIEW, PROCESS, REPLICATION SLAVE, REPLICATION "
            "CLIENT ON *.* to mysql.user",
            sql->label, message);
    case ER_USER_LIMIT_REACHED:
    case ER_TOO_MANY_USER_CONNECTIONS:
        return error_fail(error,
                          "MySQL %s: %s; raise that limit: `cachetail check` says how many "
                          "connections are needed",
                          sql->label, message);
    case CR_CONNECTION_ERROR:
    case CR_CONN_HOST_ERROR:
        return error_set(error, ERROR_UNREACHABLE, "MySQL %s: %s", sql->label, message);
    default:
        if (sql->blames_config && sql_was_refused(sql))
            return error_config(error, "MySQL %s: %s", sql->label, message);
        return error_fail(error, "MySQL %s: %s", sql->label, message);
    }
}

/* ---- What the type of a result's column means ---- */

#define BINARY_CHARSET 63

static SqlKind classify(const MYSQL_FIELD *field)
{
    switch (field->type) {
    case MYSQL_TYPE_DATE:
    case MYSQL_TYPE_TIME:
    case MYSQL_TYPE_DATETIME:
    case MYSQL_TYPE_TIMESTAMP:
        return SQL_TEXT;
    case MYSQL_TYPE_BIT:
        return SQL_BITS;
    case MYSQL_TYPE_JSON:
        return SQL_JSON;
    default:
        if (IS_NUM(field->type) && field->type != MYSQL_TYPE_NULL)
            return SQL_NUMBER;
        return field->charsetnr == BINARY_CHARSET ? SQL_BINARY : SQL_TEXT;
    }
}

/* A type for column_new() that holds every value of the field. */
static char *field_column_type(const MYSQL_FIELD *field)
{
    bool padded = field->flags & ZEROFILL_FLAG;
    const char *sign = padded                         ? " unsigned zerofill"
                       : field->flags & UNSIGNED_FLAG ? " unsigned"
                                                      : "";
    switch (field->type) {
    case MYSQL_TYPE_TINY:
    case MYSQL_TYPE_SHORT:
    case MYSQL_TYPE_INT24:
    case MYSQL_TYPE_LONG:
    case MYSQL_TYPE_LONGLONG:
        return g_strdup_printf("bigint(%lu)%s", field->length, sign);
    case MYSQL_TYPE_NEWDECIMAL:
        if (padded) /* its length counts the point */
            return g_strdup_printf("decimal(%lu,%u)%s", field->length - (field->decimals > 0),
                                   field->decimals, sign);
        return g_strdup_printf("decimal(65,%u)", field->decimals);
    case MYSQL_TYPE_DATE:
        return g_strdup("date");
    case MYSQL_TYPE_DATETIME:
    case MYSQL_TYPE_TIMESTAMP:
        return g_strdup_printf("datetime(%u)", field->decimals);
    default:
        if (field->charsetnr == BINARY_CHARSET)
            return g_strdup_printf("varbinary(%lu)", field->length);
        return g_strdup_printf("varchar(%lu)", field->length / 4);
    }
}

/* ---- Rows as they arrive ---- */

#define ROWS_PER_LOOK 256 /* at the clock */
#define MOST_BYTES (64 << 20)

static bool is_in_time(Sql *sql, int64_t deadline, GError **error)
{
    if (clock_now() < deadline)
        return true;
    sql_break(sql); /* or freeing the result would read all the rest */
    return error_fail(error, "MySQL %s takes longer than load_timeout", sql->label);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(MYSQL_RES, mysql_free_result)

bool sql_allow_pipelines(Sql *sql, GError **error)
{
    return mysql_set_server_option(sql->handle, MYSQL_OPTION_MULTI_STATEMENTS_ON) == 0 ||
           sql_fail(sql, error);
}

bool sql_forbid_pipelines(Sql *sql, GError **error)
{
    return mysql_set_server_option(sql->handle, MYSQL_OPTION_MULTI_STATEMENTS_OFF) == 0 ||
           sql_fail(sql, error);
}

static bool visit_rows(Sql *sql, size_t statement, int64_t deadline, SqlVisit *visit, void *data,
                       GError **error)
{
    g_autoptr(MYSQL_RES) stream = mysql_use_result(sql->handle);
    if (stream == NULL)
        return sql_fail(sql, error);
    unsigned count = mysql_num_fields(stream);
    g_autofree SqlColumn *columns = g_new(SqlColumn, count);
    g_autofree Bytes *cells = g_new(Bytes, count);
    for (unsigned i = 0; i < count; i++) {
        const MYSQL_FIELD *field = mysql_fetch_field_direct(stream, i);
        columns[i] = (SqlColumn){bytes_of_text(field->name), classify(field)};
    }
    size_t rows = 0;
    for (MYSQL_ROW row; (row = mysql_fetch_row(stream)) != NULL;) {
        const unsigned long *lengths = mysql_fetch_lengths(stream);
        for (unsigned i = 0; i < count; i++)
            cells[i] = bytes_of(row[i], lengths[i]);
        visit(&(SqlRow){statement, count, columns, cells}, data);
        if (++rows % ROWS_PER_LOOK == 0 && !is_in_time(sql, deadline, error))
            return false;
    }
    return sql_error_number(sql) == 0 || sql_fail(sql, error);
}

bool sql_pipeline(Sql *sql, Bytes statements, int64_t deadline, SqlVisit *visit, void *data,
                  GError **error)
{
    int failed = mysql_real_query(sql->handle, (const char *)statements.data, statements.len);
    for (size_t statement = 0; failed == 0; statement++) {
        if (mysql_field_count(sql->handle) > 0 &&
            !visit_rows(sql, statement, deadline, visit, data, error))
            return false;
        if (!mysql_more_results(sql->handle))
            return true;
        if (!is_in_time(sql, deadline, error))
            return false;
        failed = mysql_next_result(sql->handle);
    }
    return sql_fail(sql, error);
}

/* ---- Whole results ---- */

static bool read_rows(Sql *sql, MYSQL_RES *stream, size_t most_rows, SqlResult *result,
                      GError **error)
{
    g_autoptr(GArray) cells = g_array_new(FALSE, FALSE, sizeof(Bytes));
    size_t size = 0;
    for (MYSQL_ROW row; (row = mysql_fetch_row(stream)) != NULL; result->row_count++) {
        const unsigned long *lengths = mysql_fetch_lengths(stream);
        for (size_t i = 0; i < result->field_count; i++) {
            Bytes cell = bytes_keep(result->storage, bytes_of(row[i], lengths[i]));
            g_array_append_val(cells, cell);
            size += cell.len;
        }
        if (result->row_count == most_rows || size > MOST_BYTES) {
            sql_break(sql); /* or freeing the stream would read all the rest */
            return error_set(error, ERROR_TOO_LARGE, "MySQL %s: the result has more than %zu %s",
                             sql_label(sql), size > MOST_BYTES ? (size_t)MOST_BYTES : most_rows,
                             size > MOST_BYTES ? "bytes" : "rows");
        }
    }
    result->cells = g_array_steal(cells, NULL);
    return sql_error_number(sql) == 0 || sql_fail(sql, error);
}

SqlResult *sql_query_bounded(Sql *sql, Bytes statement, size_t most_rows, GError **error)
{
    g_autoptr(MYSQL_RES) stream = NULL;
    if (mysql_real_query(sql->handle, (const char *)statement.data, statement.len) != 0 ||
        (mysql_field_count(sql->handle) > 0 && (stream = mysql_use_result(sql->handle)) == NULL)) {
        sql_fail(sql, error);
        return NULL;
    }
    g_autoptr(SqlResult) result = g_new0(SqlResult, 1);
    result->storage = g_string_chunk_new(4096);
    if (stream == NULL)
        return g_steal_pointer(&result);

    result->field_count = mysql_num_fields(stream);
    result->fields = g_new(SqlField, result->field_count);
    for (unsigned i = 0; i < result->field_count; i++) {
        const MYSQL_FIELD *field = mysql_fetch_field_direct(stream, i);
        g_autofree char *type = field_column_type(field);
        result->fields[i] = (SqlField){g_string_chunk_insert(result->storage, field->name),
                                       g_string_chunk_insert(result->storage, type)};
    }
    if (!read_rows(sql, stream, most_rows, result, error))
        return NULL;
    g_clear_pointer(&stream, mysql_free_result);
    if (mysql_more_results(sql->handle) && mysql_next_result(sql->handle) != 0) {
        sql_fail(sql, error);
        return NULL;
    }
    return g_steal_pointer(&result);
}

SqlResult *sql_query(Sql *sql, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *statement = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return sql_query_bounded(sql, bytes_of_text(statement), SIZE_MAX, error);
}

bool sql_execute(Sql *sql, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *statement = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autoptr(SqlResult) result = sql_query(sql, error, "%s", statement);
    return result != NULL;
}

void sql_result_free(SqlResult *result)
{
    if (result == NULL)
        return;
    g_free(result->fields);
    g_free(result->cells);
    g_string_chunk_free(result->storage);
    g_free(result);
}

const char *sql_text(const SqlResult *result, size_t row, size_t field)
{
    if (row >= result->row_count || field >= result->field_count)
        return "";
    const char *text = (const char *)result->cells[row * result->field_count + field].data;
    return text != NULL ? text : "";
}

uint64_t sql_number(const SqlResult *result, size_t row, size_t field)
{
    return g_ascii_strtoull(sql_text(result, row, field), NULL, 10);
}

const char *sql_value_of(const SqlResult *result, const char *name)
{
    for (size_t i = 0; i < result->row_count; i++)
        if (g_ascii_strcasecmp(sql_text(result, i, 0), name) == 0)
            return sql_text(result, i, 1);
    return "";
}

size_t sql_field_index(const SqlResult *result, const char *name)
{
    for (size_t i = 0; i < result->field_count; i++)
        if (g_ascii_strcasecmp(result->fields[i].name, name) == 0)
            return i;
    return SIZE_MAX;
}
