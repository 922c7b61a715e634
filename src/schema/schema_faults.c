/* Why a mapping cannot be applied. */
#include "schema_private.h"

char *schema_find_fault(const Schema *schema, const Table *table, const Mapping *mapping)
{
    if (table->access != TABLE_READABLE)
        return g_strdup_printf("%s.%s %s", table->database, table->name,
                               table_access_text(table->access));
    const char *refusal = schema_of_mapping(schema, mapping)->refusal;
    if (refusal != NULL)
        return g_strdup_printf("keys_from fails: %s", refusal);
    for (size_t i = 0; i < mapping->input_count; i++) {
        const MappingInput *input = &mapping->inputs[i];
        bool from_row = input->in_when || input->in_lookup ||
                        columns_find(schema_result(schema, mapping), input->name) == NULL;
        if (from_row && columns_find(table->columns, input->name) == NULL)
            return columns_describe_missing(table->columns, table->database, table->name,
                                            input->name);
    }
    for (char **name = mapping->watch; name != NULL && *name != NULL; name++)
        if (columns_find(table->columns, *name) == NULL)
            return columns_describe_missing(table->columns, table->database, table->name, *name);
    return g_strdup(table->unseen_cascade);
}

static void visit_fault(const Schema *schema, const Table *table, const Mapping *mapping,
                        FaultVisitor visit, void *data)
{
    bool dropped_shard = !table_find_use(table, mapping)->match.is_named &&
                         table->access != TABLE_READABLE && !table->missed;
    g_autofree char *fault = dropped_shard ? NULL : schema_find_fault(schema, table, mapping);
    if (fault != NULL)
        visit(mapping, fault, data);
}

/* Why the SQL's tables are not followed in full, or NULL. */
static const char *find_sql_fault(const Schema *schema, const Mapping *mapping, bool only_backlog)
{
    const GPtrArray *compilations = schema_compilations(schema, mapping);
    for (unsigned i = 0; i < compilations->len; i++) {
        const Compilation *compilation = compilations->pdata[i];
        if (compilation->fault != NULL && (compilation->has_backlog || !only_backlog))
            return compilation->fault;
        for (unsigned t = 0; t < compilation->reads->len; t++)
            if (((const Table *)compilation->reads->pdata[t])->unseen_cascade != NULL)
                return ((const Table *)compilation->reads->pdata[t])->unseen_cascade;
    }
    return NULL;
}

const char *schema_find_sql_fault(const Schema *schema, const Mapping *mapping)
{
    return find_sql_fault(schema, mapping, false);
}

static void visit_faults(const Schema *schema, const Mapping *mapping, FaultVisitor visit,
                         void *data)
{
    const MappingSchema *known = schema_of_mapping(schema, mapping);
    const char *in_sql = schema_find_sql_fault(schema, mapping);
    if (in_sql != NULL && known->refusal == NULL)
        visit(mapping, in_sql, data);
    for (unsigned t = 0; t < known->tables->len; t++)
        visit_fault(schema, known->tables->pdata[t], mapping, visit, data);
    if (known->tables->len == 0 && !mapping->table->is_optional && mapping_query(mapping) == NULL) {
        g_autofree char *fault = g_strdup_printf("no table matches %s", mapping->table->text);
        visit(mapping, fault, data);
    }
}

void schema_each_fault(const Schema *schema, FaultVisitor visit, void *data)
{
    for (unsigned i = 0; i < schema->config->mappings->len; i++)
        visit_faults(schema, schema->config->mappings->pdata[i], visit, data);
}

static void keep_fault(const Mapping *mapping G_GNUC_UNUSED, const char *fault, void *kept)
{
    g_free(*(char **)kept);
    *(char **)kept = g_utf8_make_valid(fault, -1);
}

char *schema_find_mapping_fault(const Schema *schema, const Mapping *mapping)
{
    char *fault = NULL;
    visit_faults(schema, mapping, keep_fault, &fault);
    return fault;
}

char *schema_find_backlog(const Schema *schema, const Mapping *mapping)
{
    const MappingSchema *known = schema_of_mapping(schema, mapping);
    for (unsigned i = 0; i < known->tables->len; i++) {
        const Table *table = known->tables->pdata[i];
        const Column *columns[MAX_INPUTS];
        bool is_unread = table->access != TABLE_READABLE || known->refusal != NULL;
        if (table->missed && is_unread && !schema_key_columns(schema, table, mapping, columns))
            return schema_find_fault(schema, table, mapping);
        if (table->unseen_cascade != NULL)
            return g_strdup(table->unseen_cascade);
    }
    return g_strdup(find_sql_fault(schema, mapping, true));
}

void schema_each_table_fault(const Schema *schema, const Table *table, FaultVisitor visit,
                             void *data)
{
    for (unsigned i = 0; i < table->uses->len; i++)
        visit_fault(schema, table, g_array_index(table->uses, Use, i).mapping, visit, data);
}
