/* Why a mapping cannot be applied. */
#include "cachetail/base/log.h"
#include "cachetail/source/schema.h"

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

static void visit_fault(const Schema *schema, const Table *table, const Mapping *mapping,
                        FaultVisitor visit, void *data)
{
    bool dropped_shard = mapping->table->stars > 0 && table->problem != NULL && !table->missed;
    g_autofree char *fault = dropped_shard ? NULL : schema_find_fault(schema, table, mapping);
    if (fault != NULL)
        visit(mapping, fault, data);
}

void schema_each_fault(const Schema *schema, FaultVisitor visit, void *data)
{
    for (unsigned i = 0; i < schema->config->mappings->len; i++) {
        const Mapping *mapping = schema->config->mappings->pdata[i];
        const GPtrArray *tables = schema_feeders(schema, mapping);
        for (unsigned t = 0; t < tables->len; t++)
            visit_fault(schema, tables->pdata[t], mapping, visit, data);
        if (tables->len == 0) {
            g_autofree char *fault = g_strdup_printf("no table matches %s", mapping->table->text);
            visit(mapping, fault, data);
        }
    }
}

void schema_each_backlog(const Schema *schema, FaultVisitor visit, void *data)
{
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, schema->tables);
    for (void *value; g_hash_table_iter_next(&tables, NULL, &value);) {
        const Table *table = value;
        for (unsigned i = 0; table->missed && i < table->uses->len; i++) {
            const Mapping *mapping = g_array_index(table->uses, Use, i).mapping;
            const Column *columns[MAX_INPUTS];
            if ((table->problem == NULL &&
                 !g_hash_table_contains(schema->failures, mapping->name)) ||
                schema_key_columns(schema, table, mapping, columns))
                continue;
            g_autofree char *fault = schema_find_fault(schema, table, mapping);
            visit(mapping, fault, data);
        }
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

void schema_log_table_faults(const Schema *schema, const Table *table)
{
    for (unsigned i = 0; i < table->uses->len; i++)
        visit_fault(schema, table, g_array_index(table->uses, Use, i).mapping, log_fault, NULL);
}
