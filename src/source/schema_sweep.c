/* Sweeps of all the keys that a table feeds. */
#include "cachetail/source/schema.h"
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
    const GPtrArray *tables = schema_feeders(schema, mapping);
    const Column *type = NULL;
    for (unsigned i = 0; type == NULL && i < tables->len; i++)
        type = find_type(tables->pdata[i], name);
    return type;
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

void schema_sweep_use(Schema *schema, Table *table, const Use *use, const char *reason,
                      Batch *sweeps)
{
    const Column *columns[MAX_INPUTS];
    bool is_hidden = table->problem != NULL && !g_str_equal(table->problem, CATALOG_ABSENT);
    if (schema_key_columns(schema, table, use->mapping, columns))
        batch_add_all_stale(sweeps, use, columns, reason);
    else if (table->slots->len > 0 || is_hidden)
        schema_mark_missed(schema, table);
}

void schema_sweep_table(Schema *schema, Table *table, const char *reason, Batch *sweeps)
{
    for (unsigned i = 0; i < table->uses->len; i++)
        schema_sweep_use(schema, table, &g_array_index(table->uses, Use, i), reason, sweeps);
}

/* Shards whose keys have the same types, and do not name them, have the same sweeps. */
static void sweep_mapping(const Schema *schema, const Mapping *mapping, const char *reason,
                          Batch *sweeps)
{
    const GPtrArray *tables = schema_feeders(schema, mapping);
    const Column *columns[MAX_INPUTS], *last[MAX_INPUTS];
    size_t size = mapping->input_count * sizeof(Column *);
    bool comparable = false;
    for (unsigned i = 0; i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        if (!schema_key_columns(schema, table, mapping, columns) ||
            (comparable && memcmp(columns, last, size) == 0))
            continue;
        batch_add_all_stale(sweeps, table_find_use(table, mapping), columns, reason);
        memcpy(last, columns, size);
        comparable = !mapping_names_table(mapping);
    }
}

void schema_sweep_all(const Schema *schema, const char *reason, Batch *sweeps)
{
    for (unsigned i = 0; i < schema->config->mappings->len; i++)
        sweep_mapping(schema, schema->config->mappings->pdata[i], reason, sweeps);
}
