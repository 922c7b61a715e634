/* The schema as a pb.Catalog. */
#include "cachetail/tail/schema.h"

#include "cachetail/base/message.h"
#include "cachetail/base/metrics.h"
#include "checkpoint.pb-c.h"

/* Messages borrow their strings. The rest of their memory goes into `owned`. */
#define ALLOCATE(owned, type, count) ((type *)keep(owned, g_new0(type, count)))

static void *keep(GPtrArray *owned, void *memory)
{
    g_ptr_array_add(owned, memory);
    return memory;
}

static Pb__Column **pack_slots(const GPtrArray *slots, GPtrArray *owned)
{
    Pb__Column **packed = ALLOCATE(owned, Pb__Column *, slots->len);
    Pb__Column *columns = ALLOCATE(owned, Pb__Column, slots->len);
    for (unsigned i = 0; i < slots->len; i++) {
        const Slot *slot = slots->pdata[i];
        Pb__Column *column = packed[i] = &columns[i];
        pb__column__init(column);
        column->name = slot->name;
        column->nullable = slot->nullable;
        column->generated = slot->generated;
        column->auto_increment = slot->auto_increment;
        column->doubted = slot->doubted;
        if (slot->column != NULL) {
            column->type = slot->column->column_type;
            column->charset = slot->column->charset;
            column->collation = slot->column->collation;
        }
    }
    return packed;
}

static Pb__ForeignKey *pack_key(const ForeignKey *key, GPtrArray *owned)
{
    Pb__ForeignKey *packed = ALLOCATE(owned, Pb__ForeignKey, 1);
    pb__foreign_key__init(packed);
    packed->n_columns = packed->n_parent_columns = g_strv_length(key->columns);
    packed->columns = key->columns;
    packed->parent_columns = key->parent_columns;
    packed->parent_database = key->parent_database;
    packed->parent_table = key->parent_table;
    packed->on_delete = (Pb__ForeignKey__Action)key->on_delete;
    packed->on_update = (Pb__ForeignKey__Action)key->on_update;
    return packed;
}

static Pb__Table *pack_columns(char *name, const GPtrArray *slots, GPtrArray *owned)
{
    Pb__Table *packed = ALLOCATE(owned, Pb__Table, 1);
    pb__table__init(packed);
    packed->name = name;
    packed->n_columns = slots->len;
    packed->columns = pack_slots(slots, owned);
    return packed;
}

static Pb__Table *pack_table(const Table *table, GPtrArray *owned)
{
    Pb__Table *packed = pack_columns(table->name, table->slots, owned);
    packed->database = table->database;
    packed->n_former = table->former->len;
    packed->former = pack_slots(table->former, owned);
    packed->n_foreign_keys = table->foreign_keys->len;
    packed->foreign_keys = ALLOCATE(owned, Pb__ForeignKey *, packed->n_foreign_keys);
    for (size_t i = 0; i < packed->n_foreign_keys; i++)
        packed->foreign_keys[i] = pack_key(table->foreign_keys->pdata[i], owned);
    packed->versioned = table->versioned;
    packed->problem = (char *)table->problem;
    packed->doubted = table->doubted;
    packed->keys_doubted = table->keys_doubted;
    packed->missed = table->missed;
    return packed;
}

static void note_fault(const Mapping *mapping, const char *fault, void *faults)
{
    g_hash_table_insert(faults, mapping->name, g_utf8_make_valid(fault, -1));
}

static void pack_mappings(const Schema *schema, Pb__Catalog *catalog, GPtrArray *owned)
{
    const GPtrArray *mappings = schema->config->mappings;
    g_autoptr(GHashTable) faults = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    schema_each_fault(schema, note_fault, faults);
    catalog->n_mappings = mappings->len;
    catalog->mappings = ALLOCATE(owned, Pb__MappingState *, mappings->len);
    for (unsigned i = 0; i < mappings->len; i++) {
        Pb__MappingState *state = catalog->mappings[i] = ALLOCATE(owned, Pb__MappingState, 1);
        pb__mapping_state__init(state);
        state->name = ((const Mapping *)mappings->pdata[i])->name;
        state->fault = keep(owned, g_strdup(g_hash_table_lookup(faults, state->name)));
        metric_set(METRIC_MAPPING_BROKEN, state->name, NULL, state->fault != NULL);
    }
}

GBytes *schema_pack(const Schema *schema, bool mariadb)
{
    g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func(g_free);
    Pb__Catalog catalog = PB__CATALOG__INIT;
    catalog.mariadb = mariadb;
    catalog.tables = ALLOCATE(owned, Pb__Table *, g_hash_table_size(schema->tables));
    catalog.results = ALLOCATE(owned, Pb__Table *, g_hash_table_size(schema->results));
    GHashTableIter items;
    g_hash_table_iter_init(&items, schema->tables);
    for (void *table; g_hash_table_iter_next(&items, NULL, &table);)
        catalog.tables[catalog.n_tables++] = pack_table(table, owned);
    g_hash_table_iter_init(&items, schema->results);
    for (void *name, *slots; g_hash_table_iter_next(&items, &name, &slots);)
        catalog.results[catalog.n_results++] = pack_columns(name, slots, owned);
    pack_mappings(schema, &catalog, owned);
    return message_pack(&catalog.base);
}

static void unpack_slots(Pb__Column **columns, size_t count, bool mariadb, GPtrArray *slots)
{
    for (size_t i = 0; i < count; i++) {
        const Pb__Column *packed = columns[i];
        Slot *slot = slot_new(packed->name);
        if (*packed->type != '\0')
            slot->column =
                column_new(packed->name, packed->type, packed->charset, packed->collation, mariadb);
        slot->nullable = packed->nullable;
        slot->generated = packed->generated;
        slot->auto_increment = packed->auto_increment;
        slot->doubted = packed->doubted;
        g_ptr_array_add(slots, slot);
    }
}

static char **copy_names(char **names, size_t count)
{
    char **copy = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++)
        copy[i] = g_strdup(names[i]);
    return copy;
}

static ForeignKey *unpack_key(const Pb__ForeignKey *packed)
{
    size_t count = MIN(packed->n_columns, packed->n_parent_columns);
    ForeignKey *key = g_new(ForeignKey, 1);
    *key = (ForeignKey){.columns = copy_names(packed->columns, count),
                        .parent_database = g_strdup(packed->parent_database),
                        .parent_table = g_strdup(packed->parent_table),
                        .parent_columns = copy_names(packed->parent_columns, count),
                        .on_delete = (ForeignKeyAction)packed->on_delete,
                        .on_update = (ForeignKeyAction)packed->on_update};
    return key;
}

static void unpack_table(Schema *schema, const Pb__Table *packed, bool mariadb)
{
    Table *table = schema_add(schema, packed->database, packed->name);
    unpack_slots(packed->columns, packed->n_columns, mariadb, table->slots);
    unpack_slots(packed->former, packed->n_former, mariadb, table->former);
    g_ptr_array_set_free_func(table->foreign_keys, foreign_key_free);
    for (size_t i = 0; i < packed->n_foreign_keys; i++)
        g_ptr_array_add(table->foreign_keys, unpack_key(packed->foreign_keys[i]));
    table->versioned = packed->versioned;
    table->problem = *packed->problem != '\0' ? g_intern_string(packed->problem) : NULL;
    table->doubted = packed->doubted;
    table->keys_doubted = packed->keys_doubted;
    table->missed = packed->missed;
}

bool schema_unpack(Schema *schema, GBytes *packed)
{
    Pb__Catalog *catalog =
        pb__catalog__unpack(NULL, g_bytes_get_size(packed), g_bytes_get_data(packed, NULL));
    if (catalog == NULL)
        return false;
    for (size_t i = 0; i < catalog->n_tables; i++)
        unpack_table(schema, catalog->tables[i], catalog->mariadb);
    for (size_t i = 0; i < catalog->n_results; i++) {
        const Pb__Table *result = catalog->results[i];
        const Mapping *mapping = config_find_mapping(schema->config, result->name, NULL);
        if (mapping == NULL || mapping->keys_from == NULL)
            continue;
        GPtrArray *slots = slots_new();
        unpack_slots(result->columns, result->n_columns, catalog->mariadb, slots);
        g_hash_table_insert(schema->results, g_strdup(mapping->name), slots);
    }
    pb__catalog__free_unpacked(catalog, NULL);
    schema_changed(schema);
    return true;
}
