#include "cachetail/mysql/catalog.h"

#include "cachetail/base/error.h"
#include "cachetail/mysql/pipeline.h"
#include "dictionary.h"
#include "table_rows.h"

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

/* ---- Definitions ---- */

/* A group of tables, while it is being read. */
typedef struct {
    Server *server;
    CatalogGroup group;
    CatalogTable **tables;
    bool plain[MOST_GROUPED_TABLES]; /* see dictionary.h */

    /* During show_create(). */
    bool takes_texts;
    size_t asked[MOST_GROUPED_TABLES];
    size_t answered;
    GError *malformed;
} CatalogReading;

static void take_text(CatalogTable *table, const char *text, const char *database, GError **error)
{
    for (unsigned i = 0; i < table->columns->len; i++) {
        TableColumn *column = table->columns->pdata[i];
        g_autofree char *quoted = column->primary ? sql_name(column->name) : NULL;
        g_autofree char *key = g_strconcat("\n  PRIMARY KEY (", quoted, ")", NULL);
        column->is_sole_key = column->primary && strstr(text, key) != NULL;
    }
    table->is_innodb = strstr(text, "\n) ENGINE=InnoDB") != NULL;
    table->is_memory = strstr(text, "\n) ENGINE=MEMORY") != NULL;
    table->versioned = strstr(text, "WITH SYSTEM VERSIONING") != NULL;
    g_autoptr(GPtrArray) keys = foreign_keys_parse(bytes_of_text(text), database, error);
    while (keys != NULL && keys->len > 0) {
        ForeignKey *key = g_ptr_array_steal_index(keys, 0);
        if (key->on_delete != FOREIGN_KEY_NONE || key->on_update != FOREIGN_KEY_NONE)
            g_ptr_array_add(table->foreign_keys, key);
        else
            foreign_key_free(key);
    }
}

static void take_created(const SqlRow *row, void *data)
{
    CatalogReading *reading = data;
    CatalogTable *table = reading->tables[reading->asked[reading->answered++]];
    if (bytes_equal(row->columns[0].name, bytes_of_text("View")))
        table->access = TABLE_IS_VIEW;
    else if (reading->takes_texts && reading->malformed == NULL && row->cells[1].data != NULL)
        take_text(table, (const char *)row->cells[1].data, reading->group.database,
                  &reading->malformed);
}

/* What the last statement's failure says of its table. TABLE_READABLE if it says nothing. */
static TableAccess judge_failure(Sql *sql)
{
    unsigned number = sql_error_number(sql);
    if (number == ER_NO_SUCH_TABLE || number == ER_BAD_DB_ERROR)
        return TABLE_ABSENT;
    if (number == ER_TABLEACCESS_DENIED_ERROR || number == ER_DBACCESS_DENIED_ERROR)
        return TABLE_DENIED;
    return sql_is_healthy(sql) && number != ER_LOCK_WAIT_TIMEOUT ? TABLE_UNOPENABLE
                                                                 : TABLE_READABLE;
}

/* Goes on after each statement that fails for its table's sake. */
static bool send_show_create(CatalogReading *reading, size_t count, GError **error)
{
    Sql *sql = reading->server->sql;
    for (reading->answered = 0; reading->answered < count;) {
        g_autoptr(GString) text = g_string_new(NULL);
        for (size_t i = reading->answered; i < count; i++) {
            g_autofree char *name =
                sql_table_name(reading->group.database, reading->group.names[reading->asked[i]]);
            g_string_append_printf(text, "%sSHOW CREATE TABLE %s", text->len > 0 ? ";" : "", name);
        }
        g_autoptr(GError) failure = NULL;
        if (sql_pipeline(sql, bytes_of_string(text), NEVER, take_created, reading, &failure))
            return true;
        TableAccess access = reading->answered < count ? judge_failure(sql) : TABLE_READABLE;
        if (access == TABLE_READABLE) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        reading->tables[reading->asked[reading->answered++]]->access = access;
    }
    return true;
}

/* Of the tables that are not plain, and readable so far. SHOW CREATE TABLE waits for DDL that is
 * logged and not yet visible, or the reverse, which information_schema.COLUMNS does not; and unlike
 * a SELECT it does not queue behind DDL that still waits for its lock. */
static bool show_create(CatalogReading *reading, GError **error)
{
    size_t count = 0;
    for (size_t i = 0; i < reading->group.count; i++)
        if (!reading->plain[i] && reading->tables[i]->access == TABLE_READABLE)
            reading->asked[count++] = i;
    if (count <= 1)
        return send_show_create(reading, count, error);
    Sql *sql = reading->server->sql;
    bool sent = sql_allow_pipelines(sql, error) && send_show_create(reading, count, error);
    return sql_forbid_pipelines(sql, sent ? error : NULL) && sent;
}

typedef struct {
    bool mariadb;
    GPtrArray *columns[MOST_GROUPED_TABLES];
} ColumnLists;

static void take_column(size_t table, const char *const *fields, void *data)
{
    ColumnLists *lists = data;
    const char *extra = fields[5];
    Column *type = column_new(fields[0], fields[1], fields[2], fields[3], lists->mariadb);
    TableColumn *column = columns_add(lists->columns[table], type->name, type);
    column->nullable = g_str_equal(fields[4], "YES");
    column->generated = strstr(extra, " GENERATED") != NULL; /* not DEFAULT_GENERATED */
    column->auto_increment = strstr(extra, "auto_increment") != NULL;
    column->invisible = strstr(extra, "INVISIBLE") != NULL;
    column->primary = g_str_equal(fields[6], "PRI");
}

/* Of the tables that have this access. */
static bool read_columns(CatalogReading *reading, TableAccess access, GError **error)
{
    ColumnLists lists = {.mariadb = reading->server->flavor == FLAVOR_MARIADB};
    const char *names[MOST_GROUPED_TABLES];
    CatalogGroup group = {reading->group.database, names, 0};
    for (size_t i = 0; i < reading->group.count; i++) {
        if (reading->tables[i]->access != access)
            continue;
        lists.columns[group.count] = reading->tables[i]->columns;
        g_ptr_array_set_size(lists.columns[group.count], 0);
        names[group.count++] = reading->group.names[i];
    }
    TableRowsQuery query = {"COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, "
                            "IS_NULLABLE, EXTRA, COLUMN_KEY",
                            "COLUMNS",
                            "TABLE",
                            "ORDER BY ORDINAL_POSITION",
                            take_column,
                            &lists};
    return table_rows_visit(reading->server, group, &query, error);
}

/* A view's columns may have other names than those of its SELECT. */
static bool read_view(Server *server, const char *database, const char *name, CatalogTable *view,
                      GError **error)
{
    g_autofree char *schema = sql_literal(database), *table = sql_literal(name);
    g_autoptr(GPtrArray) columns = view->columns;
    view->columns = columns_new();
    g_autoptr(SqlResult) row = sql_query(server->sql, error,
                                         "SELECT VIEW_DEFINITION FROM information_schema.VIEWS "
                                         "WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s",
                                         schema, table);
    if (row == NULL || *sql_text(row, 0, 0) == '\0')
        return row != NULL;
    GString *text = g_string_new("WITH `the view`");
    for (unsigned i = 0; i < columns->len; i++)
        sql_append_name(g_string_append(text, i == 0 ? " (" : ", "),
                        ((const TableColumn *)columns->pdata[i])->name);
    g_string_append_printf(text, "%s AS (%s) SELECT * FROM `the view`", columns->len > 0 ? ")" : "",
                           sql_text(row, 0, 0));
    view->view = g_string_free(text, FALSE);
    return true;
}

/* The columns are read between two waits for DDL. */
static bool read_group(CatalogReading *reading, GError **error)
{
    dictionary_find_plain(reading->server, reading->group, reading->plain);
    if (!show_create(reading, error) || !read_columns(reading, TABLE_READABLE, error))
        return false;
    dictionary_complete(reading->server, reading->group, reading->tables, reading->plain);
    reading->takes_texts = true;
    bool is_shown = show_create(reading, error);
    if (reading->malformed != NULL) {
        g_propagate_error(is_shown ? error : NULL, reading->malformed);
        return false;
    }
    return is_shown && read_columns(reading, TABLE_IS_VIEW, error);
}

/* For a table that was shown and gave no columns. Where information_schema only warns, as of a lock
 * timeout, SHOW COLUMNS fails. If that has columns now, the whole reading must be done again. */
static bool judge_columnless(Sql *sql, const char *database, const char *name, CatalogTable *table,
                             GError **error)
{
    g_autofree char *quoted = sql_table_name(database, name);
    g_autoptr(GError) failure = NULL;
    g_autoptr(SqlResult) columns = sql_query(sql, &failure, "SHOW COLUMNS FROM %s", quoted);
    if (columns != NULL && columns->row_count > 0)
        return error_fail(error, "MySQL %s: %s was locked or changed while its columns were read",
                          sql_label(sql), quoted);
    table->access = columns != NULL ? TABLE_DENIED : judge_failure(sql);
    if (table->access == TABLE_READABLE)
        g_propagate_error(error, g_steal_pointer(&failure));
    return table->access != TABLE_READABLE;
}

GPtrArray *catalog_read_group(Server *server, CatalogGroup group, GError **error)
{
    g_assert(group.count <= MOST_GROUPED_TABLES);
    g_autoptr(GPtrArray) tables = catalog_tables_new();
    for (size_t i = 0; i < group.count; i++)
        g_ptr_array_add(tables, catalog_table_new());
    if (!read_group(&(CatalogReading){server, group, .tables = (CatalogTable **)tables->pdata},
                    error))
        return NULL;
    for (size_t i = 0; i < group.count; i++) {
        CatalogTable *table = tables->pdata[i];
        if (table->access == TABLE_IS_VIEW &&
            !read_view(server, group.database, group.names[i], table, error))
            return NULL;
        if (table->access == TABLE_READABLE && table->columns->len == 0 &&
            !judge_columnless(server->sql, group.database, group.names[i], table, error))
            return NULL;
        tables_read += table->access == TABLE_READABLE;
    }
    return g_steal_pointer(&tables);
}

CatalogTable *catalog_read(Server *server, const char *database, const char *table, GError **error)
{
    g_autoptr(GPtrArray) tables =
        catalog_read_group(server, (CatalogGroup){database, &table, 1}, error);
    return tables != NULL ? g_ptr_array_steal_index(tables, 0) : NULL;
}

uint64_t catalog_count_reads(void)
{
    return tables_read;
}
