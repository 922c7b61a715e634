/* Brings the schema up to date from the server's catalog. */
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/tail/schema.h"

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
    schema->results_due = true;
    return move_horizon(schema, server, error);
}

void schema_retry(Schema *schema)
{
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, schema->tables);
    for (void *table; g_hash_table_iter_next(&tables, NULL, &table);) {
        if (((Table *)table)->missed) {
            schema_mark_due(schema, table, DUE_ALL);
            schema->results_due = true;
        }
    }
}

char *schema_find_fault(const Schema *schema, const Table *table, const Mapping *mapping)
{
    if (table->problem != NULL)
        return g_strdup_printf("%s.%s %s", table->database, table->name, table->problem);
    const char *failure = g_hash_table_lookup(schema->failures, mapping->name);
    if (failure != NULL)
        return g_strdup_printf("keys_from fails: %s", failure);
    for (size_t i = 0; i < mapping->input_count; i++) {
        const MappingInput *input = &mapping->inputs[i];
        bool from_row = input->in_when || input->in_lookup ||
                        slots_find(schema_result(schema, mapping), input->name) == NULL;
        if (from_row && slots_find(table->slots, input->name) == NULL)
            return table_describe_missing(table, input->name);
    }
    for (char **name = mapping->watch; name != NULL && *name != NULL; name++)
        if (slots_find(table->slots, *name) == NULL)
            return table_describe_missing(table, *name);
    return NULL;
}

static void visit_faults(const Schema *schema, const Table *table, FaultVisitor visit, void *data)
{
    for (unsigned i = 0; i < table->uses->len; i++) {
        const Mapping *mapping = g_array_index(table->uses, Use, i).mapping;
        bool dropped_shard = mapping->table->stars > 0 && table->problem != NULL && !table->missed;
        g_autofree char *fault = schema_find_fault(schema, table, mapping);
        if (fault != NULL && !dropped_shard)
            visit(mapping, fault, data);
    }
}

void schema_each_fault(const Schema *schema, FaultVisitor visit, void *data)
{
    g_autoptr(GHashTable) used = g_hash_table_new(NULL, NULL);
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, schema->tables);
    for (void *value; g_hash_table_iter_next(&tables, NULL, &value);) {
        const Table *table = value;
        visit_faults(schema, table, visit, data);
        for (unsigned i = 0; i < table->uses->len; i++)
            g_hash_table_add(used, (void *)g_array_index(table->uses, Use, i).mapping);
    }
    for (unsigned i = 0; i < schema->config->mappings->len; i++) {
        const Mapping *mapping = schema->config->mappings->pdata[i];
        g_autofree char *fault = g_strdup_printf("no table matches %s", mapping->table->text);
        if (!g_hash_table_contains(used, mapping))
            visit(mapping, fault, data);
    }
}

static void log_fault(const Mapping *mapping, const char *fault, void *unused G_GNUC_UNUSED)
{
    log_error("%s:%u: mapping \"%s\" cannot be applied: %s", mapping->file, mapping->line,
              mapping->name, fault);
}

void schema_log_faults(const Schema *schema)
{
    schema_each_fault(schema, log_fault, NULL);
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
    g_ptr_array_unref(table->foreign_keys);
    table->foreign_keys = g_steal_pointer(&read->foreign_keys);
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

/* Sweeps what has waited for the table to be read. */
static void catch_up(Schema *schema, Table *table, Batch *sweeps)
{
    bool whole = true;
    for (unsigned i = 0; i < table->uses->len; i++) {
        const Column *columns[MAX_INPUTS];
        whole &=
            schema_key_columns(schema, table, g_array_index(table->uses, Use, i).mapping, columns);
    }
    if (table->missed && whole && table->sweep_due == NULL)
        table->sweep_due = g_strdup_printf("%s.%s changed while its mapping could not be applied",
                                           table->database, table->name);
    table->missed &= !whole;
    if (table->sweep_due != NULL)
        schema_sweep_table(schema, table, table->sweep_due, sweeps);
    g_clear_pointer(&table->sweep_due, g_free);
}

static bool is_used_by(const Table *table, const Mapping *mapping)
{
    for (unsigned i = 0; i < table->uses->len; i++)
        if (g_array_index(table->uses, Use, i).mapping == mapping)
            return true;
    return false;
}

/* In the first of the mapping's databases where it works, since some shards may be incomplete. */
static SqlResult *try_select(const Schema *schema, Sql *sql, const Mapping *mapping, GError **error)
{
    g_autofree char *select = g_strjoinv("NULL", mapping->keys_from->sql);
    g_autoptr(GError) failure = NULL;
    error_fail(&failure, "no table matches %s", mapping->table->text);
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, schema->tables);
    for (void *table; g_hash_table_iter_next(&tables, NULL, &table);) {
        if (!is_used_by(table, mapping))
            continue;
        g_clear_error(&failure);
        SqlResult *result =
            sql_use(sql, ((const Table *)table)->database, &failure)
                ? sql_query(sql, &failure, "SELECT * FROM (%s) AS keys_from LIMIT 0", select)
                : NULL;
        if (result != NULL)
            return result;
    }
    g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
}

/* Learns the columns of a `keys_from` result without reading a row. */
static bool read_result(Schema *schema, Server *server, const Mapping *mapping, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(SqlResult) result = try_select(schema, server->sql, mapping, &failure);
    if (result == NULL && sql_is_sound(server->sql)) {
        g_hash_table_insert(schema->failures, mapping->name, g_strdup(failure->message));
        return true;
    }
    if (result == NULL) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    g_hash_table_remove(schema->failures, mapping->name);
    GPtrArray *slots = slots_new();
    for (size_t i = 0; i < result->field_count; i++) {
        const SqlField *field = &result->fields[i];
        bool text = g_str_has_prefix(field->column_type, "varchar");
        Slot *slot = slot_new(field->name);
        slot->column = column_new(field->name, field->column_type, text ? "utf8mb4" : NULL,
                                  text ? "utf8mb4_bin" : NULL, server->flavor == FLAVOR_MARIADB);
        g_ptr_array_add(slots, slot);
    }
    g_hash_table_insert(schema->results, g_strdup(mapping->name), slots);
    return true;
}

bool schema_refresh(Schema *schema, Server *server, Batch *sweeps, GError **error)
{
    schema_changed(schema);
    for (unsigned i = 0; schema->results_due && i < schema->config->mappings->len; i++) {
        const Mapping *mapping = schema->config->mappings->pdata[i];
        if (mapping->keys_from != NULL && !read_result(schema, server, mapping, error))
            return false;
    }
    schema->results_due = false;
    for (int left = TABLES_AT_ONCE; left > 0 && schema->due->len > 0; left--) {
        Table *table = schema->due->pdata[schema->due->len - 1];
        CatalogTable *read = catalog_read(server, table->database, table->name, error);
        if (read == NULL)
            return false;
        unsigned due = table->due;
        table->due = 0;
        g_ptr_array_set_size(schema->due, (int)schema->due->len - 1);
        take(schema, table, due, read, sweeps);
        catch_up(schema, table, sweeps);
        if (schema->logs_faults)
            visit_faults(schema, table, log_fault, NULL);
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
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, schema->tables);
    for (void *table; g_hash_table_iter_next(&tables, NULL, &table);) {
        confirm_table(schema, table, sweeps);
        if (is_needless(schema, table))
            g_hash_table_iter_remove(&tables);
    }
    schema_changed(schema);
}
