#include "table_ids.h"

/* A server gives a table a new id whenever it opens it again, so there is no end to them. */
#define MOST_BYTES (4 << 20)
/* About what each takes. */
#define ENTRY_BYTES 300
#define BINDING_BYTES 500
#define COLUMN_BYTES 80
#define ROUTE_BYTES 500

typedef struct {
    uint64_t id;
    char *database;
    char *name;
    GBytes *body;
    unsigned generation; /* of the schema that `bound` is for, or 0 */
    BindResult bound;
    Binding *binding;
} TableIdEntry;

struct TableIds {
    GHashTable *entries;
    TableIdEntry *latest;
    size_t bytes; /* of all that was made since it was last emptied */
};

static void entry_free(void *data)
{
    TableIdEntry *entry = data;
    g_free(entry->database);
    g_free(entry->name);
    g_bytes_unref(entry->body);
    binding_free(entry->binding);
    g_free(entry);
}

TableIds *table_ids_new(void)
{
    TableIds *ids = g_new0(TableIds, 1);
    ids->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, entry_free);
    return ids;
}

void table_ids_free(TableIds *ids)
{
    if (ids != NULL)
        g_hash_table_unref(ids->entries);
    g_free(ids);
}

void table_ids_trim(TableIds *ids)
{
    if (ids->bytes < MOST_BYTES)
        return;
    g_hash_table_remove_all(ids->entries);
    ids->latest = NULL;
    ids->bytes = 0;
}

static TableIdEntry *find(TableIds *ids, uint64_t id)
{
    if (ids->latest == NULL || ids->latest->id != id)
        ids->latest = g_hash_table_lookup(ids->entries, &id);
    return ids->latest;
}

void table_ids_note(TableIds *ids, const TableMapEvent *map)
{
    const char *database = (const char *)map->database.data, *name = (const char *)map->table.data;
    TableIdEntry *entry = find(ids, map->table_id);
    if (entry != NULL && bytes_equal(bytes_of_block(entry->body), map->body) &&
        g_str_equal(entry->name, name) && g_str_equal(entry->database, database))
        return;
    entry = ids->latest = g_new(TableIdEntry, 1);
    *entry = (TableIdEntry){.id = map->table_id,
                            .database = g_strdup(database),
                            .name = g_strdup(name),
                            .body = g_bytes_new(map->body.data, map->body.len)};
    g_hash_table_replace(ids->entries, &entry->id, entry);
    ids->bytes += ENTRY_BYTES + map->body.len;
}

/* Rows that do not fit a definition that is not in doubt show DDL that was kept out of the binlog.
 * Further columns may only be hidden ones, so then the definition stays, and is compared with the
 * catalog's at the horizon. Each kind of row has the table read again only once. */
static unsigned find_due(Table *table, const TableIdEntry *entry, const TableMap *map)
{
    RowFit fit = binding_fit(table, map);
    if (fit == FIT_EXACT || table->order_doubted || table->reread_for == g_bytes_hash(entry->body))
        return 0;
    table->reread_for = g_bytes_hash(entry->body);
    return fit == FIT_PREFIX ? DUE_TYPES : DUE_ALL;
}

static BindResult bind_entry(TableIdEntry *entry, Schema *schema, bool mariadb)
{
    g_clear_pointer(&entry->binding, binding_free);
    Table *table = schema_track(schema, entry->database, entry->name);
    if (table == NULL)
        return BOUND_IGNORED;
    if (table->due != 0)
        return BOUND_DUE;
    g_autoptr(TableMap) map = table_map_parse(bytes_of_block(entry->body), mariadb, NULL);
    if (map == NULL)
        return BOUND_UNREADABLE;
    unsigned due = find_due(table, entry, map);
    if (due != 0) {
        schema_mark_due(schema, table, due);
        return BOUND_DUE;
    }
    entry->binding = binding_new(schema, table, g_steal_pointer(&map));
    return entry->binding->routes->len > 0 ? BOUND : BOUND_IGNORED;
}

BindResult table_ids_bind(TableIds *ids, uint64_t id, Schema *schema, bool mariadb,
                          Binding **binding)
{
    TableIdEntry *entry = find(ids, id);
    if (G_UNLIKELY(entry == NULL))
        return BOUND_UNKNOWN;
    if (G_UNLIKELY(entry->generation != schema_generation(schema))) {
        entry->bound = bind_entry(entry, schema, mariadb);
        entry->generation = entry->bound == BOUND_DUE ? 0 : schema_generation(schema);
        if (entry->binding != NULL)
            ids->bytes += BINDING_BYTES + COLUMN_BYTES * entry->binding->map->count +
                          ROUTE_BYTES * entry->binding->routes->len;
    }
    *binding = entry->binding;
    return entry->bound;
}
