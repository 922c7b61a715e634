#include "table_rows.h"

#include "cachetail/mysql/pipeline.h"

#define MOST_FIELDS 8

typedef struct {
    const Server *server;
    const TableRowsQuery *query;
    size_t first;
    GHashTable *places; /* a name to its index, plus 1; NULL if there is only one */
} RowSorter;

static char *fold(const Server *server, const char *name)
{
    return server->folds_names && g_utf8_validate(name, -1, NULL) ? g_utf8_strdown(name, -1)
                                                                  : g_strdup(name);
}

static void take_row(const SqlRow *row, void *data)
{
    const RowSorter *sorter = data;
    const char *texts[1 + MOST_FIELDS] = {""};
    for (size_t i = 0; i < MIN(row->count, G_N_ELEMENTS(texts)); i++)
        texts[i] = row->cells[i].data != NULL ? (const char *)row->cells[i].data : "";
    size_t place = sorter->first + 1;
    /* Some servers' IN ignores case and accents, even where those tell tables apart. */
    if (sorter->places != NULL) {
        g_autofree char *name = fold(sorter->server, texts[0]);
        place = GPOINTER_TO_SIZE(g_hash_table_lookup(sorter->places, name));
    }
    if (place > 0)
        sorter->query->visit(place - 1, texts + 1, sorter->query->data);
}

static bool visit_range(Server *server, CatalogGroup group, size_t first, size_t count,
                        const TableRowsQuery *query, GError **error)
{
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *database = sql_literal(group.database);
    g_autoptr(GString) text = g_string_new(NULL);
    /* Without the catalog, MySQL 8 looks at every table of the database. */
    g_string_printf(text,
                    "SELECT TABLE_NAME, %s FROM information_schema.%s "
                    "WHERE %s_CATALOG = 'def' AND %s_SCHEMA = %s",
                    query->fields, query->view, query->subject, query->subject, database);
    for (size_t i = first; i < first + count; i++) {
        g_string_append(text, i == first ? " AND TABLE_NAME IN (" : ", ");
        sql_append_literal(text, bytes_of_text(group.names[i]));
        g_hash_table_insert(places, fold(server, group.names[i]), GSIZE_TO_POINTER(i + 1));
    }
    g_string_append_printf(text, ") %s", query->rest);
    RowSorter sorter = {server, query, first, count > 1 ? places : NULL};
    return sql_pipeline(server->sql, bytes_of_string(text), NEVER, take_row, &sorter, error);
}

bool table_rows_visit(Server *server, CatalogGroup group, const TableRowsQuery *query,
                      GError **error)
{
    g_assert(group.count <= MOST_GROUPED_TABLES);
    size_t step = group.count < MANY_TABLES ? 1 : group.count;
    for (size_t first = 0; first < group.count; first += step)
        if (!visit_range(server, group, first, step, query, error))
            return false;
    return true;
}
