#include "cachetail/mysql/catalog.h"

#include <mysqld_error.h>
#include <stdatomic.h>

static _Atomic uint64_t tables_read;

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
    GPtrArray *names = table_names_new();
    for (size_t i = 0; i < rows->row_count; i++)
        table_names_add(names, sql_text(rows, i, 0), sql_text(rows, i, 1));
    return names;
}

/* Sets *text, or else *access. SHOW CREATE TABLE waits for DDL that is logged and not yet visible,
 * or the reverse, which information_schema does not; and unlike a SELECT it does not queue behind
 * DDL that still waits for its lock. */
static bool show_create(Server *server, const char *name, char **text, TableAccess *access,
                        GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(SqlResult) row = sql_query(server->sql, &failure, "SHOW CREATE TABLE %s", name);
    unsigned number = sql_error_number(server->sql);
    if (row != NULL && sql_field_index(row, "View") == SIZE_MAX)
        *text = g_strdup(sql_text(row, 0, 1));
    else if (row != NULL)
        *access = TABLE_IS_VIEW;
    else if (number == ER_NO_SUCH_TABLE || number == ER_BAD_DB_ERROR)
        *access = TABLE_ABSENT;
    else if (number == ER_TABLEACCESS_DENIED_ERROR || number == ER_DBACCESS_DENIED_ERROR)
        *access = TABLE_DENIED;
    else if (sql_is_healthy(server->sql) && number != ER_LOCK_WAIT_TIMEOUT)
        *access = TABLE_UNOPENABLE;
    else
        g_propagate_error(error, g_steal_pointer(&failure));
    return *text != NULL || *access != TABLE_READABLE;
}

static bool read_columns(Server *server, const char *database, const char *name, GPtrArray *columns,
                         GError **error)
{
    g_autofree char *schema = sql_literal(database), *table = sql_literal(name);
    g_autoptr(SqlResult) rows =
        sql_query(server->sql, error,
                  "SELECT COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, "
                  "IS_NULLABLE, EXTRA, COLUMN_KEY FROM information_schema.COLUMNS "
                  "WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s ORDER BY ORDINAL_POSITION",
                  schema, table);
    for (size_t i = 0; rows != NULL && i < rows->row_count; i++) {
        const char *extra = sql_text(rows, i, 5);
        Column *type = column_new(sql_text(rows, i, 0), sql_text(rows, i, 1), sql_text(rows, i, 2),
                                  sql_text(rows, i, 3), server->flavor == FLAVOR_MARIADB);
        TableColumn *column = columns_add(columns, type->name, type);
        column->nullable = g_str_equal(sql_text(rows, i, 4), "YES");
        column->generated = strstr(extra, " GENERATED") != NULL; /* not DEFAULT_GENERATED */
        column->auto_increment = strstr(extra, "auto_increment") != NULL;
        column->invisible = strstr(extra, "INVISIBLE") != NULL;
        column->primary = g_str_equal(sql_text(rows, i, 6), "PRI");
    }
    return rows != NULL;
}

/* A view's columns may have other names than those of its SELECT. */
static bool read_view(Server *server, const char *database, const char *name, char **view,
                      GError **error)
{
    g_autofree char *schema = sql_literal(database), *table = sql_literal(name);
    g_autoptr(GPtrArray) columns = columns_new();
    g_autoptr(SqlResult) row = sql_query(server->sql, error,
                                         "SELECT VIEW_DEFINITION FROM information_schema.VIEWS "
                                         "WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s",
                                         schema, table);
    if (row == NULL || !read_columns(server, database, name, columns, error))
        return false;
    if (*sql_text(row, 0, 0) == '\0')
        return true;
    GString *text = g_string_new("WITH `the view`");
    for (unsigned i = 0; i < columns->len; i++)
        sql_append_name(g_string_append(text, i == 0 ? " (" : ", "),
                        ((const TableColumn *)columns->pdata[i])->name);
    g_string_append_printf(text, "%s AS (%s) SELECT * FROM `the view`", columns->len > 0 ? ")" : "",
                           sql_text(row, 0, 0));
    *view = g_string_free(text, FALSE);
    return true;
}

CatalogTable *catalog_read(Server *server, const char *database, const char *table, GError **error)
{
    g_autoptr(CatalogTable) read = catalog_table_new();
    g_autofree char *name = sql_table_name(database, table), *before = NULL, *text = NULL;
    if (!show_create(server, name, &before, &read->access, error))
        return NULL;
    if (read->access == TABLE_READABLE &&
        !(read_columns(server, database, table, read->columns, error) &&
          show_create(server, name, &text, &read->access, error)))
        return NULL;
    if (read->access == TABLE_IS_VIEW && !read_view(server, database, table, &read->view, error))
        return NULL;
    if (read->access == TABLE_READABLE && read->columns->len == 0)
        read->access = TABLE_ABSENT;
    if (read->access != TABLE_READABLE || text == NULL)
        return g_steal_pointer(&read);
    tables_read++;
    for (unsigned i = 0; i < read->columns->len; i++) {
        TableColumn *column = read->columns->pdata[i];
        g_autofree char *quoted = column->primary ? sql_name(column->name) : NULL;
        g_autofree char *key = g_strconcat("\n  PRIMARY KEY (", quoted, ")", NULL);
        column->is_sole_key = column->primary && strstr(text, key) != NULL;
    }
    read->is_innodb = strstr(text, "\n) ENGINE=InnoDB") != NULL;
    read->versioned = strstr(text, "WITH SYSTEM VERSIONING") != NULL;
    g_ptr_array_unref(read->foreign_keys);
    read->foreign_keys = foreign_keys_parse(bytes_of_text(text), database, error);
    return read->foreign_keys != NULL ? g_steal_pointer(&read) : NULL;
}

uint64_t catalog_count_reads(void)
{
    return tables_read;
}
