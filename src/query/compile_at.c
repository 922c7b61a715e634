#include "cachetail/query/compile_at.h"

#include "cachetail/mysql/catalog.h"
#include "cachetail/sql/quote.h"

typedef struct {
    Server *server;
    GHashTable *tables; /* of CatalogTable, by name */
    GError *failure;    /* of the server */
} LiveCatalog;

static bool read_table(void *data, const char *database, const char *name, QueryTable *found,
                       GError **error)
{
    LiveCatalog *catalog = data;
    g_autofree char *quoted = sql_table_name(database, name);
    CatalogTable *table = g_hash_table_lookup(catalog->tables, quoted);
    if (table == NULL) {
        table = catalog_read(catalog->server, database, name, &catalog->failure);
        if (table == NULL) {
            g_propagate_error(error, g_error_copy(catalog->failure));
            return false;
        }
        g_hash_table_insert(catalog->tables, g_steal_pointer(&quoted), table);
    }
    *found = (QueryTable){database, name, table->columns, table->view};
    return table->access == TABLE_READABLE || table->view != NULL ||
           query_fail_access(database, name, table->access, error);
}

CompiledQuery *query_compile_at(Server *server, const QuerySource *source, GError **error)
{
    g_autoptr(GHashTable) tables =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)catalog_table_free);
    LiveCatalog catalog = {server, .tables = tables};
    CompiledQuery *compiled = query_compile(
        source, &(QueryCatalog){server->folds_names, read_table, &catalog, NULL}, error);
    if (catalog.failure != NULL) {
        g_clear_error(error);
        g_propagate_error(error, catalog.failure);
    }
    return compiled;
}
