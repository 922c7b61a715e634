#include "cachetail/mysql/catalog.h"

#include <mysqld_error.h>
#include <stdatomic.h>

static _Atomic uint64_t tables_read;

static void table_name_free(void *data)
{
    TableName *name = data;
    g_free(name->database);
    g_free(name->name);
    g_free(name);
}

GPtrArray *catalog_list(Server *server, GError **error)
{
    return catalog_list_starting(server, "", "", error);
}

/* Of the start that is safe in a LIKE on every server. */
static int plain_length(const Server *server, const char *start)
{
    return server->folds_names ? 0
                               : (int)strspn(start, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
}

GPtrArray *catalog_list_starting(Server *server, const char *database, const char *table,
                                 GError **error)
{
    g_autoptr(SqlResult) rows =
        sql_query(server->sql, error,
                  "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES "
                  "WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') "
                  "AND TABLE_SCHEMA NOT IN ('information_schema', 'performance_schema', 'sys') "
                  "AND TABLE_SCHEMA LIKE '%.*s%%' AND TABLE_NAME LIKE '%.*s%%' ORDER BY 1, 2",
                  plain_length(server, database), database, plain_length(server, table), table);
    if (rows == NULL)
        return NULL;
    GPtrArray *names = g_ptr_array_new_with_free_func(table_name_free);
    for (size_t i = 0; i < rows->row_count; i++) {
        TableName *name = g_new(TableName, 1);
        *name = (TableName){g_strdup(sql_text(rows, i, 0)), g_strdup(sql_text(rows, i, 1))};
        g_ptr_array_add(names, name);
    }
    return names;
}

bool catalog_same_column(const char *a, const char *b)
{
    if (g_str_is_ascii(a) || g_str_is_ascii(b))
        return g_ascii_strcasecmp(a, b) == 0;
    g_autofree char *folded_a = g_utf8_casefold(a, -1), *folded_b = g_utf8_casefold(b, -1);
    return g_str_equal(folded_a, folded_b);
}

const CatalogColumn *catalog_find_column(const CatalogTable *table, const char *name)
{
    for (size_t i = 0; i < table->columns->len; i++) {
        const CatalogColumn *column = &g_array_index(table->columns, CatalogColumn, i);
        if (catalog_same_column(column->column->name, name))
            return column;
    }
    return NULL;
}

/* Sets *text, or else *problem. SHOW CREATE TABLE waits for DDL that is logged and not yet visible,
 * or the reverse, which information_schema does not; and unlike a SELECT it does not queue behind
 * DDL that still waits for its lock. */
static bool show_create(Server *server, const char *name, char **text, const char **problem,
                        GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(SqlResult) row = sql_query(server->sql, &failure, "SHOW CREATE TABLE %s", name);
    unsigned number = sql_error_number(server->sql);
    if (row != NULL && sql_field_index(row, "View") == SIZE_MAX)
        *text = g_strdup(sql_text(row, 0, 1));
    else if (row != NULL)
        *problem = "is a view, and only tables have a binlog";
    else if (number == ER_NO_SUCH_TABLE || number == ER_BAD_DB_ERROR)
        *problem = CATALOG_ABSENT;
    else if (number == ER_TABLEACCESS_DENIED_ERROR || number == ER_DBACCESS_DENIED_ERROR)
        *problem = "is a view, or mysql.user may not SELECT from it";
    else if (sql_is_healthy(server->sql) && number != ER_LOCK_WAIT_TIMEOUT)
        *problem = "cannot be opened by the server";
    else
        g_propagate_error(error, g_steal_pointer(&failure));
    return *text != NULL || *problem != NULL;
}

static bool read_columns(Server *server, const char *database, const char *name, GArray *columns,
                         GError **error)
{
    g_autofree char *schema = sql_literal(database), *table = sql_literal(name);
    g_autoptr(SqlResult) rows =
        sql_query(server->sql, error,
                  "SELECT COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, "
                  "IS_NULLABLE, EXTRA FROM information_schema.COLUMNS "
                  "WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s ORDER BY ORDINAL_POSITION",
                  schema, table);
    for (size_t i = 0; rows != NULL && i < rows->row_count; i++) {
        const char *extra = sql_text(rows, i, 5);
        CatalogColumn column = {
            .column = column_new(sql_text(rows, i, 0), sql_text(rows, i, 1), sql_text(rows, i, 2),
                                 sql_text(rows, i, 3), server->flavor == FLAVOR_MARIADB),
            .nullable = g_str_equal(sql_text(rows, i, 4), "YES"),
            .generated = strstr(extra, " GENERATED") != NULL, /* not DEFAULT_GENERATED */
            .auto_increment = strstr(extra, "auto_increment") != NULL,
        };
        g_array_append_val(columns, column);
    }
    return rows != NULL;
}

static void clear_column(void *data)
{
    column_free(((CatalogColumn *)data)->column);
}

CatalogTable *catalog_read(Server *server, const char *database, const char *table, GError **error)
{
    g_autoptr(CatalogTable) read = g_new0(CatalogTable, 1);
    read->columns = g_array_new(FALSE, FALSE, sizeof(CatalogColumn));
    g_array_set_clear_func(read->columns, clear_column);

    g_autofree char *name = sql_table_name(database, table), *before = NULL, *text = NULL;
    if (!show_create(server, name, &before, &read->problem, error))
        return NULL;
    if (read->problem == NULL && !(read_columns(server, database, table, read->columns, error) &&
                                   show_create(server, name, &text, &read->problem, error)))
        return NULL;
    if (read->problem == NULL && read->columns->len == 0)
        read->problem = CATALOG_ABSENT;
    if (read->problem != NULL)
        return g_steal_pointer(&read);
    tables_read++;
    read->versioned = strstr(text, "WITH SYSTEM VERSIONING") != NULL;
    read->foreign_keys = foreign_keys_parse(bytes_of_text(text), database, error);
    return read->foreign_keys != NULL ? g_steal_pointer(&read) : NULL;
}

uint64_t catalog_count_reads(void)
{
    return tables_read;
}

void catalog_table_free(CatalogTable *table)
{
    if (table == NULL)
        return;
    g_array_unref(table->columns);
    g_clear_pointer(&table->foreign_keys, g_ptr_array_unref);
    g_free(table);
}
