#include "cachetail/mysql/pipeline.h"

#include "cachetail/base/error.h"
#include "field.h"
#include "handle.h"

#define ROWS_PER_LOOK 256

typedef struct {
    Sql *sql;
    int64_t deadline;
    SqlVisit *visit;
    void *data;
    size_t statement;
    GArray *columns;
    GArray *cells;
} PipelineRead;

bool sql_allow_pipelines(Sql *sql, GError **error)
{
    return mysql_set_server_option(sql_handle(sql), MYSQL_OPTION_MULTI_STATEMENTS_ON) == 0 ||
           sql_fail(sql, error);
}

static bool is_in_time(const PipelineRead *reading, GError **error)
{
    if (clock_now() < reading->deadline)
        return true;
    sql_break(reading->sql); /* or freeing the result would read all the rest */
    return error_fail(error, "MySQL %s takes longer than load_timeout", sql_label(reading->sql));
}

static bool read_result(PipelineRead *reading, MYSQL_RES *result, GError **error)
{
    unsigned count = mysql_num_fields(result);
    SqlColumn *columns = (SqlColumn *)g_array_set_size(reading->columns, count)->data;
    Bytes *cells = (Bytes *)g_array_set_size(reading->cells, count)->data;
    for (unsigned i = 0; i < count; i++) {
        const MYSQL_FIELD *field = mysql_fetch_field_direct(result, i);
        columns[i] = (SqlColumn){bytes_of_text(field->name), field_kind(field)};
    }
    size_t rows = 0;
    for (MYSQL_ROW row; (row = mysql_fetch_row(result)) != NULL;) {
        const unsigned long *lengths = mysql_fetch_lengths(result);
        for (unsigned i = 0; i < count; i++)
            cells[i] = bytes_of(row[i], lengths[i]);
        reading->visit(&(SqlRow){reading->statement, count, columns, cells}, reading->data);
        if (++rows % ROWS_PER_LOOK == 0 && !is_in_time(reading, error))
            return false;
    }
    return sql_error_number(reading->sql) == 0 || sql_fail(reading->sql, error);
}

bool sql_pipeline(Sql *sql, Bytes statements, int64_t deadline, SqlVisit *visit, void *data,
                  GError **error)
{
    g_autoptr(GArray) columns = g_array_new(FALSE, FALSE, sizeof(SqlColumn));
    g_autoptr(GArray) cells = g_array_new(FALSE, FALSE, sizeof(Bytes));
    PipelineRead reading = {sql, deadline, visit, data, 0, columns, cells};
    MYSQL *handle = sql_handle(sql);
    if (mysql_real_query(handle, (const char *)statements.data, statements.len) != 0)
        return sql_fail(sql, error);
    for (;; reading.statement++) {
        if (mysql_field_count(handle) > 0) {
            MYSQL_RES *result = mysql_use_result(handle);
            if (result == NULL)
                return sql_fail(sql, error);
            bool read = read_result(&reading, result, error);
            mysql_free_result(result);
            if (!read)
                return false;
        }
        if (!mysql_more_results(handle))
            return true;
        if (!is_in_time(&reading, error))
            return false;
        if (mysql_next_result(handle) != 0)
            return sql_fail(sql, error);
    }
}
