/* The set of tracked tables. */
#include "schema_private.h"

static void mapping_schema_free(void *data)
{
    MappingSchema *known = data;
    definition_free(known->definition);
    g_ptr_array_unref(known->tables);
    g_ptr_array_unref(known->compilations);
    g_clear_pointer(&known->result, g_ptr_array_unref);
    g_free(known->refusal);
    g_free(known);
}

void table_free(Table *table)
{
    g_free(table->database);
    g_free(table->name);
    g_array_unref(table->uses);
    g_ptr_array_unref(table->columns);
    g_ptr_array_unref(table->former);
    g_ptr_array_unref(table->declared);
    g_ptr_array_unref(table->foreign_keys);
    g_ptr_array_unref(table->compilations);
    g_ptr_array_unref(table->readers);
    g_free(table->view);
    catalog_table_free(table->ahead);
    g_free(table->sweep_reason);
    g_free(table->was_database);
    g_free(table->was_name);
    g_free(table->unseen_cascade);
    g_free(table);
}

Schema *schema_new(const Config *config, bool folds_names)
{
    Schema *schema = g_new(Schema, 1);
    *schema = (Schema){
        .config = config,
        .folds_names = folds_names,
        .generation = 1,
        .index = mapping_index_new(config->mappings, folds_names),
        .tables = g_ptr_array_new_with_free_func((GDestroyNotify)table_free),
        .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .mappings = g_hash_table_new_full(NULL, NULL, NULL, mapping_schema_free),
        .compilations = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, compilation_free),
        .due_tables = g_ptr_array_new(),
        .key_columns = columns_new(),
        .unmapped = g_ptr_array_new_with_free_func((GDestroyNotify)table_free),
        .definitions = g_ptr_array_new_with_free_func(definition_free),
    };
    for (unsigned i = 0; i < config->mappings->len; i++) {
        Mapping *mapping = config->mappings->pdata[i];
        MappingSchema *known = g_new(MappingSchema, 1);
        *known = (MappingSchema){mapping, mapping_define(mapping), .tables = g_ptr_array_new(),
                                 .compilations = g_ptr_array_new()};
        g_hash_table_insert(schema->mappings, mapping, known);
        if (mapping_query(mapping) != NULL)
            compilations_add(schema, mapping, NULL);
        for (const MappingInput *input = mapping->inputs;
             input < mapping->inputs + mapping->input_count; input++)
            if (input->in_key)
                declared_add_key_column(schema, input->name);
    }
    return schema;
}

void schema_free(Schema *schema)
{
    if (schema == NULL)
        return;
    mapping_index_free(schema->index);
    g_clear_pointer(&schema->children, g_hash_table_unref);
    g_hash_table_unref(schema->by_name);
    g_ptr_array_unref(schema->tables);
    g_hash_table_unref(schema->mappings);
    g_hash_table_unref(schema->compilations);
    g_queue_clear(&schema->stale);
    g_queue_clear(&schema->due_results);
    g_ptr_array_unref(schema->due_tables);
    g_ptr_array_unref(schema->key_columns);
    g_ptr_array_unref(schema->unmapped);
    g_clear_pointer(&schema->departed, table_free);
    g_ptr_array_unref(schema->definitions);
    position_free(schema->horizon);
    g_free(schema);
}

bool schema_folds_names(const Schema *schema)
{
    return schema->folds_names;
}

unsigned schema_stored_version(const Schema *schema)
{
    return schema->generation + schema->declarations;
}

bool schema_needs_input(const Schema *schema, const Mapping *mapping, size_t input)
{
    const MappingInput *it = &mapping->inputs[input];
    return it->in_lookup ||
           (it->in_key && columns_find(schema_result(schema, mapping), it->name) == NULL);
}

unsigned schema_generation(const Schema *schema)
{
    return schema->generation;
}

const Position *schema_horizon(const Schema *schema)
{
    return schema->horizon;
}

GList *schema_tables(const Schema *schema)
{
    return g_hash_table_get_values(schema->by_name);
}

MappingSchema *schema_of_mapping(const Schema *schema, const Mapping *mapping)
{
    return g_hash_table_lookup(schema->mappings, mapping_declared(mapping));
}

const GPtrArray *schema_result(const Schema *schema, const Mapping *mapping)
{
    return mapping->derivation != NULL ? mapping->derivation->result
                                       : schema_of_mapping(schema, mapping)->result;
}

const GPtrArray *schema_compilations(const Schema *schema, const Mapping *mapping)
{
    return schema_of_mapping(schema, mapping)->compilations;
}

static char *spell(const Schema *schema, const char *name)
{
    return schema->folds_names && g_utf8_validate(name, -1, NULL) ? g_utf8_strdown(name, -1)
                                                                  : g_strdup(name);
}

static char *index_key(const Schema *schema, const char *database, const char *name)
{
    /* No name holds this byte, since it is not UTF-8. */
    g_autofree char *first = spell(schema, database), *second = spell(schema, name);
    return g_strconcat(first, "\xff", second, NULL);
}

Table *schema_find(const Schema *schema, const char *database, const char *name)
{
    g_autofree char *key = index_key(schema, database, name);
    return g_hash_table_lookup(schema->by_name, key);
}

Table *schema_build_table(const Schema *schema, const char *database, const char *name)
{
    Table *table = g_new(Table, 1);
    *table = (Table){.database = spell(schema, database),
                     .name = spell(schema, name),
                     .uses = g_array_new(FALSE, FALSE, sizeof(Use)),
                     .columns = columns_new(),
                     .former = columns_new(),
                     .declared = columns_new(),
                     .foreign_keys = g_ptr_array_new(),
                     .compilations = g_ptr_array_new(),
                     .readers = g_ptr_array_new()};
    mapping_index_find(schema->index, table->database, table->name, table->uses);
    return table;
}

static GPtrArray *tables_of_use(const Schema *schema, const Table *table, unsigned use)
{
    return schema_of_mapping(schema, g_array_index(table->uses, Use, use).mapping)->tables;
}

static Table *insert(Schema *schema, Table *table)
{
    g_ptr_array_add(schema->tables, table);
    g_hash_table_insert(schema->by_name, index_key(schema, table->database, table->name), table);
    for (unsigned i = 0; i < table->uses->len; i++) {
        g_ptr_array_add(tables_of_use(schema, table, i), table);
        compilations_add(schema, g_array_index(table->uses, Use, i).mapping, table);
    }
    return table;
}

void schema_remove(Schema *schema, Table *table)
{
    schema_set_foreign_keys(schema, table, g_ptr_array_new());
    compilations_remove(schema, table);
    for (unsigned i = 0; i < table->uses->len; i++)
        g_ptr_array_remove_fast(tables_of_use(schema, table, i), table);
    g_autofree char *key = index_key(schema, table->database, table->name);
    g_hash_table_remove(schema->by_name, key);
    g_ptr_array_remove_fast(schema->tables, table);
}

Table *schema_add(Schema *schema, const char *database, const char *name)
{
    Table *table = schema_find(schema, database, name);
    return table != NULL ? table : insert(schema, schema_build_table(schema, database, name));
}

Table *schema_track(Schema *schema, const char *database, const char *name)
{
    Table *table = schema_find(schema, database, name);
    if (table != NULL)
        return table;
    table = schema_build_table(schema, database, name);
    if (table->uses->len == 0) {
        table_free(table);
        return NULL;
    }
    schema_mark_due(schema, insert(schema, table), DUE_ALL);
    return table;
}

void schema_mark_due(Schema *schema, Table *table, unsigned due)
{
    if (table->due == 0)
        g_ptr_array_add(schema->due_tables, table);
    table->due |= due;
}

void schema_mark_all_due(Schema *schema, unsigned due)
{
    for (unsigned t = 0; t < schema->tables->len; t++)
        schema_mark_due(schema, schema->tables->pdata[t], due);
}

void schema_mark_result_due(Schema *schema, const Mapping *mapping)
{
    MappingSchema *known = schema_of_mapping(schema, mapping);
    if (known->mapping->keys_from == NULL || known->is_due)
        return;
    known->is_due = true;
    g_queue_push_tail(&schema->due_results, known);
}

void schema_mark_results_due(Schema *schema)
{
    for (unsigned i = 0; i < schema->config->mappings->len; i++)
        schema_mark_result_due(schema, schema->config->mappings->pdata[i]);
}

void schema_mark_missed(Schema *schema, Table *table)
{
    if (!table->missed)
        schema->generation++;
    table->missed = true;
}

void schema_set_foreign_keys(Schema *schema, Table *table, GPtrArray *keys)
{
    if (table->foreign_keys->len + keys->len > 0)
        g_clear_pointer(&schema->children, g_hash_table_unref);
    g_ptr_array_unref(table->foreign_keys);
    table->foreign_keys = keys;
    schema->generation++;
}

static void index_children(Schema *schema)
{
    schema->children = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    for (unsigned t = 0; t < schema->tables->len; t++) {
        Table *table = schema->tables->pdata[t];
        for (unsigned i = 0; i < table->foreign_keys->len; i++) {
            ChildTable child = {table, table->foreign_keys->pdata[i]};
            Table *parent =
                schema_find(schema, child.key->parent_database, child.key->parent_table);
            GArray *children = g_hash_table_lookup(schema->children, parent);
            if (children == NULL) {
                children = g_array_new(FALSE, FALSE, sizeof(ChildTable));
                g_hash_table_insert(schema->children, parent, children);
            }
            g_array_append_val(children, child);
        }
    }
}

const GArray *schema_children(Schema *schema, const Table *parent)
{
    if (schema->children == NULL)
        index_children(schema);
    return g_hash_table_lookup(schema->children, parent);
}

GPtrArray *schema_descendants(Schema *schema, Table *table)
{
    GPtrArray *reached = g_ptr_array_new();
    g_ptr_array_add(reached, table);
    for (unsigned i = 0; i < reached->len; i++) {
        const GArray *children = schema_children(schema, reached->pdata[i]);
        for (unsigned c = 0; children != NULL && c < children->len; c++)
            if (!g_ptr_array_find(reached, g_array_index(children, ChildTable, c).table, NULL))
                g_ptr_array_add(reached, g_array_index(children, ChildTable, c).table);
    }
    return reached;
}
