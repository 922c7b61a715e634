/* Sweeps of all the keys that a table feeds. */
#include "schema_private.h"

#include "cachetail/mapping/sweep.h"

static const Column *find_type(const Table *table, const char *name)
{
    const TableColumn *column = columns_find(table->columns, name);
    if (column == NULL || column->type == NULL)
        column = columns_find(table->former, name);
    return column != NULL ? column->type : NULL;
}

/* A shard that came and went before the tail could read it has its siblings' types. */
static const Column *find_sibling_type(const Schema *schema, const Mapping *mapping,
                                       const char *name)
{
    const GPtrArray *tables = schema_of_mapping(schema, mapping)->tables;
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
        const TableColumn *result = columns_find(schema_result(schema, mapping), input->name);
        columns[i] = result != NULL  ? result->type
                     : table != NULL ? find_type(table, input->name)
                                     : NULL;
        if (columns[i] == NULL && table != NULL && table->columns->len == 0 &&
            table->access != TABLE_READABLE)
            columns[i] = find_sibling_type(schema, mapping, input->name);
        known &= columns[i] != NULL || !input->in_key;
    }
    return known;
}

void sweep_template(Batch *sweeps, const Mapping *mapping, size_t key, const TableMatch *table,
                    const Value *values, const Column *const *columns, SweepReason reason)
{
    sweep_template_checked(sweeps, mapping, key, table, values, columns, reason, NULL);
}

void sweep_template_checked(Batch *sweeps, const Mapping *mapping, size_t key,
                            const TableMatch *table, const Value *values,
                            const Column *const *columns, SweepReason reason, Pb__RowCheck *check)
{
    g_autoptr(Pb__Sweep) sweep = mapping_sweep(mapping, key, table, values, columns, reason.text);
    if (sweep == NULL)
        return;
    Pb__Sweep whole = *sweep;
    whole.cause = reason.cause;
    whole.check = check;
    if (values != NULL && pb__sweep__get_packed_size(&whole) > RECORD_KEY_LIMIT)
        sweep_template(sweeps, mapping, key, table, NULL, columns, reason);
    else
        batch_add_sweep(sweeps, &whole);
}

void schema_sweep_as(const Schema *schema, const Table *table, const Mapping *mapping, size_t key,
                     const GPtrArray *types, SweepReason reason, Batch *sweeps)
{
    const Column *columns[MAX_INPUTS] = {0};
    if (table != NULL)
        schema_key_columns(schema, table, mapping, columns);
    bool known = true, differs = false;
    for (size_t i = 0; i < mapping->input_count; i++) {
        const MappingInput *input = &mapping->inputs[i];
        const TableColumn *column = columns_find(types, input->name);
        if (column != NULL && column->type != NULL &&
            (table == NULL || columns_find(schema_result(schema, mapping), input->name) == NULL)) {
            differs |= input->in_key;
            columns[i] = column->type;
        }
        known &= columns[i] != NULL || !input->in_key;
    }
    if (known && differs)
        sweep_template(sweeps, mapping, key,
                       table != NULL ? &table_find_use(table, mapping)->match : NULL, NULL, columns,
                       reason);
}

void schema_sweep_key(Schema *schema, Table *table, const Use *use, size_t key, SweepReason reason,
                      Batch *sweeps)
{
    const Column *columns[MAX_INPUTS];
    if (schema_key_columns(schema, table, use->mapping, columns))
        sweep_template(sweeps, use->mapping, key, &use->match, NULL, columns, reason);
    else if (table->columns->len > 0 || table_is_hidden(table))
        schema_mark_missed(schema, table);
}

void schema_sweep_use(Schema *schema, Table *table, const Use *use, SweepReason reason,
                      Batch *sweeps)
{
    for (size_t key = 0; key < use->mapping->key_count; key++)
        schema_sweep_key(schema, table, use, key, reason, sweeps);
}

void schema_sweep_table(Schema *schema, Table *table, SweepReason reason, Batch *sweeps)
{
    for (unsigned i = 0; i < table->uses->len; i++)
        schema_sweep_use(schema, table, &g_array_index(table->uses, Use, i), reason, sweeps);
}

void schema_sweep_query(const Schema *schema, const Mapping *mapping, SweepReason reason,
                        Batch *sweeps)
{
    const Column *columns[MAX_INPUTS];
    if (mapping_query(mapping) == NULL || !schema_key_columns(schema, NULL, mapping, columns))
        return;
    for (size_t key = 0; key < mapping->key_count; key++)
        sweep_template(sweeps, mapping, key, NULL, NULL, columns, reason);
}

/* Shards whose keys have the same types, and do not name them, have the same sweeps. */
static void sweep_mapping(const Schema *schema, const Mapping *mapping, SweepReason reason,
                          Batch *sweeps)
{
    const GPtrArray *tables = schema_of_mapping(schema, mapping)->tables;
    const Column *columns[MAX_INPUTS], *last[MAX_INPUTS];
    size_t size = mapping->input_count * sizeof(Column *);
    bool comparable = false;
    schema_sweep_query(schema, mapping, reason, sweeps);
    for (unsigned i = 0; i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        if (!schema_key_columns(schema, table, mapping, columns) ||
            (comparable && memcmp(columns, last, size) == 0))
            continue;
        for (size_t key = 0; key < mapping->key_count; key++)
            sweep_template(sweeps, mapping, key, &table_find_use(table, mapping)->match, NULL,
                           columns, reason);
        memcpy(last, columns, size);
        comparable = !mapping_names_table(mapping);
    }
}

void schema_sweep_all(const Schema *schema, SweepReason reason, Batch *sweeps)
{
    for (unsigned i = 0; i < schema->config->mappings->len; i++)
        sweep_mapping(schema, schema->config->mappings->pdata[i], reason, sweeps);
}

void schema_sweep_descendants(Schema *schema, Table *table, SweepReason reason, Batch *sweeps)
{
    g_autoptr(GPtrArray) reached = schema_descendants(schema, table);
    for (unsigned i = 0; i < reached->len; i++)
        schema_sweep_table(schema, reached->pdata[i], reason, sweeps);
}
