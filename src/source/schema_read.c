/* Brings the schema up to date from the server's catalog. */
#include "results.h"

#define TABLES_AT_ONCE 100

static bool move_horizon(Schema *schema, Server *server, GError **error)
{
    Position *end = server_end(server, error);
    if (end == NULL)
        return false;
    position_free(schema->horizon);
    schema->horizon = end;
    return true;
}

bool schema_discover(Schema *schema, Server *server, GError **error)
{
    g_autoptr(GPtrArray) names = catalog_list(server, error);
    if (names == NULL)
        return false;
    for (unsigned i = 0; i < names->len; i++) {
        const TableName *name = names->pdata[i];
        schema_track(schema, name->database, name->name);
    }
    for (unsigned i = 0; i < schema->config->mappings->len; i++) {
        const Mapping *mapping = schema->config->mappings->pdata[i];
        if (mapping->table->stars == 0)
            schema_track(schema, mapping->table->database[0], mapping->table->table[0]);
    }
    schema_mark_results_due(schema);
    schema_retry(schema);
    return move_horizon(schema, server, error);
}

void schema_retry(Schema *schema)
{
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, schema->tables);
    for (void *value; g_hash_table_iter_next(&tables, NULL, &value);) {
        Table *table = value;
        if (!table->missed)
            continue;
        schema_mark_due(schema, table, DUE_ALL);
        for (unsigned i = 0; i < table->uses->len; i++)
            results_mark_due(schema, g_array_index(table->uses, Use, i).mapping);
    }
    results_retry_locked(schema);
}

/* A generated column may follow from the bytes of a text, or from how it compares. */
static bool keeps_rows(const Table *table, const Column *before, const Column *after)
{
    bool generates = false;
    for (unsigned i = 0; i < table->slots->len; i++)
        generates |= ((const Slot *)table->slots->pdata[i])->generated;
    return column_keeps_values(before, after) &&
           (!generates || g_strcmp0(before->collation, after->collation) == 0);
}

/* The types of the columns that DDL has added or redefined. */
static void take_types(Schema *schema, Table *table, const CatalogTable *read, Batch *sweeps)
{
    for (unsigned i = 0; i < table->slots->len && table->sweep_due == NULL; i++) {
        const Slot *slot = table->slots->pdata[i];
        const CatalogColumn *now = catalog_find_column(read, slot->name);
        if (!slot->due || slot->column == NULL ||
            (now != NULL && keeps_rows(table, slot->column, now->column)))
            continue;
        table->sweep_due = g_strdup_printf("%s.%s changed the type of its column %s",
                                           table->database, table->name, slot->name);
        schema_sweep_table(schema, table, table->sweep_due, sweeps);
    }
    for (unsigned i = 0; i < table->slots->len; i++) {
        Slot *slot = table->slots->pdata[i];
        if (!slot->due)
            continue;
        const CatalogColumn *now = catalog_find_column(read, slot->name);
        if (now != NULL) {
            slot_take_type(slot, now);
        } else {
            table_remember(table, slot);
            g_clear_pointer(&slot->column, column_free);
        }
        slot->due = false;
        slot->doubted = true;
    }
}

static void take_keys(Schema *schema, Table *table, CatalogTable *read)
{
    schema_set_foreign_keys(schema, table, g_steal_pointer(&read->foreign_keys));
    for (unsigned i = table->foreign_keys->len; i-- > 0;) {
        const ForeignKey *key = table->foreign_keys->pdata[i];
        if (key->on_delete == FOREIGN_KEY_NONE && key->on_update == FOREIGN_KEY_NONE)
            g_ptr_array_remove_index(table->foreign_keys, i);
        else if (schema_find(schema, key->parent_database, key->parent_table) == NULL)
            schema_mark_due(schema, schema_add(schema, key->parent_database, key->parent_table),
                            DUE_ALL);
    }
}

static void take(Schema *schema, Table *table, unsigned due, CatalogTable *read, Batch *sweeps)
{
    g_hash_table_add(schema->unsettled, table);
    if (due & DUE_ALL) {
        table->problem = read->problem;
        table->doubted = true;
        if (read->problem == NULL)
            table_adopt(table, read);
    } else {
        take_types(schema, table, read, sweeps);
    }
    if (due & (DUE_ALL | DUE_KEYS)) {
        table->keys_doubted = true;
        if (read->problem == NULL)
            take_keys(schema, table, read);
    }
    catalog_table_free(table->ahead);
    table->ahead = due & DUE_ALL ? NULL : read;
    if (table->ahead == NULL)
        catalog_table_free(read);
}

/* Sweeps what has waited for the table to be read. If it `was_unreadable`, its sound mappings do
 * not wait for one that lacks a column. */
static void catch_up(Schema *schema, Table *table, bool was_unreadable, Batch *sweeps)
{
    bool whole = true;
    for (unsigned i = 0; i < table->uses->len; i++) {
        const Column *columns[MAX_INPUTS];
        whole &=
            schema_key_columns(schema, table, g_array_index(table->uses, Use, i).mapping, columns);
    }
    bool is_mended = whole || (was_unreadable && table->problem == NULL);
    if (table->missed && is_mended && table->sweep_due == NULL)
        table->sweep_due = g_strdup_printf("%s.%s changed while its mapping could not be applied",
                                           table->database, table->name);
    table->missed &= !whole;
    if (table->sweep_due != NULL)
        schema_sweep_table(schema, table, table->sweep_due, sweeps);
    g_clear_pointer(&table->sweep_due, g_free);
}

bool schema_refresh(Schema *schema, Server *server, Batch *sweeps, GError **error)
{
    schema->generation++;
    if (!results_read(schema, server, sweeps, error))
        return false;
    for (int left = TABLES_AT_ONCE; left > 0 && schema->due->len > 0; left--) {
        Table *table = schema->due->pdata[schema->due->len - 1];
        CatalogTable *read = catalog_read(server, table->database, table->name, error);
        if (read == NULL)
            return false;
        unsigned due = table->due;
        table->due = 0;
        g_ptr_array_set_size(schema->due, (int)schema->due->len - 1);
        bool was_unreadable = table->problem != NULL;
        take(schema, table, due, read, sweeps);
        catch_up(schema, table, was_unreadable, sweeps);
        if (schema->logs_faults)
            schema_log_table_faults(schema, table);
    }
    return move_horizon(schema, server, error);
}

static bool begins_with_slots(const Table *table, const CatalogTable *read)
{
    bool same = table->slots->len <= read->columns->len;
    for (unsigned i = 0; same && i < table->slots->len; i++)
        same = catalog_same_column(((const Slot *)table->slots->pdata[i])->name,
                                   g_array_index(read->columns, CatalogColumn, i).column->name);
    return same;
}

static void confirm_table(Schema *schema, Table *table, Batch *sweeps)
{
    g_autoptr(CatalogTable) read = g_steal_pointer(&table->ahead);
    bool readable = read != NULL && read->problem == NULL;
    if (readable && !begins_with_slots(table, read)) {
        g_autofree char *reason = g_strdup_printf("%s.%s is not what its DDL in the binlog made it",
                                                  table->database, table->name);
        schema_sweep_table(schema, table, reason, sweeps);
        table_adopt(table, read);
        schema_sweep_table(schema, table, reason, sweeps);
    } else if (readable && table->slots->len < read->columns->len) {
        table_adopt(table, read); /* columns at the end have misled nobody */
    }
    table->doubted = table->keys_doubted = false;
    g_clear_pointer(&table->declared, g_ptr_array_unref);
    for (unsigned i = 0; i < table->slots->len; i++)
        ((Slot *)table->slots->pdata[i])->doubted = false;
}

/* A shard that is gone, or a parent that nothing refers to any more. */
static bool is_needless(Schema *schema, const Table *table)
{
    for (unsigned i = 0; i < table->uses->len; i++)
        if (g_array_index(table->uses, Use, i).mapping->table->stars == 0 || table->missed ||
            table->problem == NULL)
            return false;
    return schema_children(schema, table) == NULL;
}

void schema_confirm(Schema *schema, Batch *sweeps)
{
    g_clear_pointer(&schema->horizon, position_free);
    schema->generation++;
    g_autoptr(GPtrArray) needless = g_ptr_array_new();
    do { /* a table that goes may leave its parents needless */
        g_ptr_array_set_size(needless, 0);
        g_autoptr(GHashTable) unsettled = schema->unsettled;
        schema->unsettled = g_hash_table_new(NULL, NULL);
        GHashTableIter tables;
        g_hash_table_iter_init(&tables, unsettled);
        for (void *table; g_hash_table_iter_next(&tables, &table, NULL);) {
            confirm_table(schema, table, sweeps);
            if (is_needless(schema, table))
                g_ptr_array_add(needless, table);
        }
        for (unsigned i = 0; i < needless->len; i++)
            schema_remove(schema, needless->pdata[i]);
    } while (needless->len > 0);
}
