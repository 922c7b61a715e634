/* Statements and their results. */
#include "field.h"
#include "handle.h"

#include "cachetail/base/error.h"

#define MOST_BYTES (64 << 20)

static bool read_rows(Sql *sql, MYSQL_RES *stream, size_t most_rows, SqlResult *result,
                      GError **error)
{
    g_autoptr(GArray) cells = g_array_new(FALSE, FALSE, sizeof(Bytes));
    size_t size = 0;
    for (MYSQL_ROW row; (row = mysql_fetch_row(stream)) != NULL; result->row_count++) {
        const unsigned long *lengths = mysql_fetch_lengths(stream);
        for (size_t i = 0; i < result->field_count; i++) {
            Bytes cell = {0};
            if (row[i] != NULL)
                cell =
                    bytes_of(g_string_chunk_insert_len(result->storage, row[i], (gssize)lengths[i]),
                             lengths[i]);
            g_array_append_val(cells, cell);
            size += cell.len;
        }
        if (result->row_count == most_rows || size > MOST_BYTES) {
            sql_break(sql); /* or freeing the stream would read all the rest */
            return error_fail(error, "MySQL %s: the result has more than %zu %s", sql_label(sql),
                              size > MOST_BYTES ? (size_t)MOST_BYTES : most_rows,
                              size > MOST_BYTES ? "bytes" : "rows");
        }
    }
    result->cells = g_array_steal(cells, NULL);
    return sql_error_number(sql) == 0 || sql_fail(sql, error);
}

SqlResult *sql_query_bounded(Sql *sql, Bytes statement, size_t most_rows, GError **error)
{
    MYSQL *handle = sql_handle(sql);
    MYSQL_RES *stream = NULL;
    if (mysql_real_query(handle, (const char *)statement.data, statement.len) != 0 ||
        (mysql_field_count(handle) > 0 && (stream = mysql_use_result(handle)) == NULL)) {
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
        result->fields[i] = (SqlField){g_strdup(field->name), field_column_type(field)};
    }
    bool read = read_rows(sql, stream, most_rows, result, error);
    mysql_free_result(stream);
    return read ? g_steal_pointer(&result) : NULL;
}

static SqlResult *query_formatted(Sql *sql, GError **error, const char *format, va_list arguments)
{
    g_autofree char *statement = g_strdup_vprintf(format, arguments);
    return sql_query_bounded(sql, bytes_of_text(statement), SIZE_MAX, error);
}

SqlResult *sql_query(Sql *sql, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    SqlResult *result = query_formatted(sql, error, format, arguments);
    va_end(arguments);
    return result;
}

bool sql_execute(Sql *sql, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autoptr(SqlResult) result = query_formatted(sql, error, format, arguments);
    va_end(arguments);
    return result != NULL;
}

void sql_result_free(SqlResult *result)
{
    if (result == NULL)
        return;
    for (size_t i = 0; i < result->field_count; i++) {
        g_free(result->fields[i].name);
        g_free(result->fields[i].column_type);
    }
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

size_t sql_field_index(const SqlResult *result, const char *name)
{
    for (size_t i = 0; i < result->field_count; i++)
        if (g_ascii_strcasecmp(result->fields[i].name, name) == 0)
            return i;
    return SIZE_MAX;
}
