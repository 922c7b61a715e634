/* Sweeps of all the keys that a table feeds. */
#include "cachetail/tail/schema.h"
#include "stale.h"

static const Column *find_type(const Table *table, const char *name)
{
    const Slot *slot = slots_find(table->slots, name);
    if (slot == NULL || slot->column == NULL)
        slot = slots_find(table->former, name);
    return slot != NULL ? slot->column : NULL;
}

/* A shard that came and went before the tail could read it has its siblings' types. */
static const Column *find_sibling_type(const Schema *schema, const Mapping *mapping,
                                       const char *name)
{
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, schema->tables);
    for (void *value; g_hash_table_iter_next(&tables, NULL, &value);) {
        const Table *table = value;
        for (unsigned i = 0; i < table->uses->len; i++)
            if (g_array_index(table->uses, Use, i).mapping == mapping && find_type(table, name))
                return find_type(table, name);
    }
    return NULL;
}

bool schema_key_columns(const Schema *schema, const Table *table, const Mapping *mapping,
                        const Column **columns)
{
    bool known = true;
    for (size_t i = 0; i < mapping->input_count; i++) {
        const MappingInput *input = &mapping->inputs[i];
        const Slot *result = slots_find(schema_result(schema, mapping), input->name);
        columns[i] = result != NULL ? result->column : find_type(table, input->name);
        if (columns[i] == NULL && table->slots->len == 0 && table->problem != NULL)
            columns[i] = find_sibling_type(schema, mapping, input->name);
        known &= columns[i] != NULL || !input->in_key;
    }
    return known;
}

static bool add_sweeps(const Schema *schema, const Table *table, const Use *use, const char *reason,
                       Batch *sweeps)
{
    const Column *columns[MAX_INPUTS];
    if (!schema_key_columns(schema, table, use->mapping, columns))
        return false;
    for (size_t key = 0; key < use->mapping->key_count; key++)
        batch_add_stale(sweeps, use->mapping, key, &use->match, NULL, columns, reason);
    return true;
}

void schema_sweep_use(const Schema *schema, Table *table, const Use *use, const char *reason,
                      Batch *sweeps)
{
    if (!add_sweeps(schema, table, use, reason, sweeps) && table->slots->len > 0)
        table->missed = true;
}

void schema_sweep_table(const Schema *schema, Table *table, const char *reason, Batch *sweeps)
{
    for (unsigned i = 0; i < table->uses->len; i++)
        schema_sweep_use(schema, table, &g_array_index(table->uses, Use, i), reason, sweeps);
}

void schema_sweep_all(const Schema *schema, const char *reason, Batch *sweeps)
{
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, schema->tables);
    for (void *value; g_hash_table_iter_next(&tables, NULL, &value);) {
        const Table *table = value;
        for (unsigned i = 0; i < table->uses->len; i++)
            add_sweeps(schema, table, &g_array_index(table->uses, Use, i), reason, sweeps);
    }
}
