#include "dictionary.h"

#include "cachetail/mysql/indexes.h"
#include "handle.h"
#include "table_rows.h"

#include <mysqld_error.h>

/* information_schema silently leaves out the columns that a grant does not cover. Only who may read
 * the whole database is told that a table is not in it. */
static bool may_read_database(Server *server, const char *database)
{
    g_autofree char *absent = sql_table_name(database, "cachetail: no such table");
    return !sql_execute(server->sql, NULL, "SELECT 1 FROM %s LIMIT 0", absent) &&
           sql_error_number(server->sql) == ER_NO_SUCH_TABLE;
}

static void take_engine(size_t table, const char *const *fields, void *is_innodb)
{
    ((bool *)is_innodb)[table] = g_str_equal(fields[0], "InnoDB");
}

/* For a statistic that is not cached (see sql_connect()), the server takes the same lock on each
 * table as SHOW CREATE TABLE does. If it cannot, it only warns. */
static void await_ddl(Server *server, CatalogGroup group, bool *is_innodb)
{
    memset(is_innodb, 0, group.count * sizeof *is_innodb);
    TableRowsQuery query = {"ENGINE, UPDATE_TIME",   "TABLES",    "TABLE",
                            "AND ENGINE = 'InnoDB'", take_engine, is_innodb};
    if (!table_rows_visit(server, group, &query, NULL) ||
        mysql_warning_count(server->sql->handle) > 0)
        memset(is_innodb, 0, group.count * sizeof *is_innodb);
}

void dictionary_find_plain(Server *server, CatalogGroup group, bool *plain)
{
    if (server->flavor == FLAVOR_MYSQL && server->version >= 80011 && group.count >= MANY_TABLES &&
        may_read_database(server, group.database))
        await_ddl(server, group, plain);
}

static void take_cascade(size_t table, const char *const *fields G_GNUC_UNUSED, void *plain)
{
    ((bool *)plain)[table] = false;
}

static void complete(CatalogTable *table, const GPtrArray *indexes)
{
    const TableIndex *key = indexes->len > 0 ? indexes->pdata[0] : NULL;
    TableColumn *sole = key != NULL && key->is_primary && key->is_ordered && key->columns->len == 1
                            ? columns_find(table->columns, key->columns->pdata[0])
                            : NULL;
    if (sole != NULL)
        sole->is_sole_key = true;
    table->is_innodb = true;
}

void dictionary_complete(Server *server, CatalogGroup group, CatalogTable *const *tables,
                         bool *plain)
{
    if (memchr(plain, true, group.count) == NULL)
        return;
    TableRowsQuery cascades = {"1",
                               "REFERENTIAL_CONSTRAINTS",
                               "CONSTRAINT",
                               "AND (UPDATE_RULE NOT IN ('RESTRICT', 'NO ACTION') OR "
                               "DELETE_RULE NOT IN ('RESTRICT', 'NO ACTION'))",
                               take_cascade,
                               plain};
    g_autoptr(GPtrArray) indexes =
        table_rows_visit(server, group, &cascades, NULL) ? indexes_read(server, group, NULL) : NULL;
    bool is_settled[MOST_GROUPED_TABLES] = {0};
    if (indexes != NULL)
        await_ddl(server, group, is_settled);
    for (size_t i = 0; i < group.count; i++) {
        plain[i] &= is_settled[i];
        if (indexes != NULL && plain[i])
            complete(tables[i], indexes->pdata[i]);
    }
}
