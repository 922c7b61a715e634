#include "cachetail/value/row_check.h"

#include "cachetail/base/error.h"
#include "loader_private.h"

static GString *spell_check(const Pb__RowCheck *check, const Bytes *values, size_t count)
{
    g_autofree char *table = sql_table_name(check->database, check->table);
    g_autofree char *column = sql_name(check->column);
    GString *out = g_string_new(NULL);
    g_string_printf(out, "SELECT %s FROM %s WHERE %s IN (", column, table, column);
    for (size_t i = 0; i < count; i++)
        (check->is_number ? sql_append_number
                          : sql_append_literal)(g_string_append(out, i > 0 ? "," : ""), values[i]);
    g_string_append_c(out, ')');
    for (size_t i = 0; i < check->n_nulled; i++) {
        sql_append_name(g_string_append(out, " AND "), check->nulled[i]);
        g_string_append(out, " IS NOT NULL");
    }
    return out;
}

bool row_check_run(Loader *loader, const Pb__RowCheck *check, const Bytes *values, size_t count,
                   bool *stays, GError **error)
{
    Server *server = loader_connect(loader, error);
    if (server == NULL)
        return false;
    if (!g_str_equal(server->identity, check->server))
        return error_fail(error, "MySQL %s is not the server that logged the cascade",
                          sql_label(server->sql));
    g_autoptr(GString) statement = spell_check(check, values, count);
    g_autoptr(SqlResult) rows =
        sql_query_bounded(server->sql, bytes_of_string(statement), count, error);
    if (rows == NULL) {
        loader_disconnect(loader);
        return false;
    }
    /* A lax collation also finds a row that is spelled otherwise. */
    KeySet found = {0};
    for (size_t i = 0; i < rows->row_count; i++)
        key_set_add(&found, rows->cells[i]);
    for (size_t i = 0; i < count; i++)
        stays[i] = key_set_find(&found, values[i]) != SIZE_MAX;
    key_set_clear(&found);
    return true;
}
