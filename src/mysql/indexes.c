#include "cachetail/mysql/indexes.h"

#include "table_rows.h"

static void index_free(void *data)
{
    TableIndex *index = data;
    g_ptr_array_unref(index->columns);
    g_free(index);
}

static void take_part(size_t table, const char *const *fields, void *data)
{
    GPtrArray *indexes = ((GPtrArray *)data)->pdata[table];
    const char *name = fields[0], *place = fields[1], *repeats = fields[2], *column = fields[3];
    const char *prefix = fields[4], *order = fields[5], *type = fields[6];
    if (indexes->len == 0 || g_str_equal(place, "1")) {
        TableIndex added = {g_str_equal(name, "PRIMARY"), g_str_equal(repeats, "0"),
                            .is_ordered = true, .columns = g_ptr_array_new_with_free_func(g_free)};
        g_ptr_array_add(indexes, g_memdup2(&added, sizeof added));
    }
    TableIndex *index = indexes->pdata[indexes->len - 1];
    index->is_ordered &=
        *column != '\0' && *prefix == '\0' && g_str_equal(order, "A") && g_str_equal(type, "BTREE");
    g_ptr_array_add(index->columns, g_strdup(column));
}

GPtrArray *indexes_read(Server *server, CatalogGroup group, GError **error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (size_t i = 0; i < group.count; i++)
        g_ptr_array_add(tables, g_ptr_array_new_with_free_func(index_free));
    TableRowsQuery query = {
        "INDEX_NAME, SEQ_IN_INDEX, NON_UNIQUE, COLUMN_NAME, SUB_PART, COLLATION, INDEX_TYPE",
        "STATISTICS",
        "TABLE",
        "ORDER BY INDEX_NAME <> 'PRIMARY', NON_UNIQUE, CAST(INDEX_NAME AS BINARY), "
        "SEQ_IN_INDEX",
        take_part,
        tables};
    return table_rows_visit(server, group, &query, error) ? g_steal_pointer(&tables) : NULL;
}
