/* The set of tracked tables. */
#include "cachetail/tail/schema.h"

Schema *schema_new(const Config *config, bool folds_names)
{
    Schema *schema = g_new(Schema, 1);
    *schema = (Schema){
        .config = config,
        .folds_names = folds_names,
        .tables =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)table_free),
        .results = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                         (GDestroyNotify)g_ptr_array_unref),
        .failures = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .due = g_ptr_array_new(),
        .generation = 1,
    };
    return schema;
}

void schema_free(Schema *schema)
{
    if (schema == NULL)
        return;
    schema_changed(schema);
    g_hash_table_unref(schema->tables);
    g_hash_table_unref(schema->results);
    g_hash_table_unref(schema->failures);
    g_ptr_array_unref(schema->due);
    position_free(schema->horizon);
    g_free(schema);
}

static char *spell(const Schema *schema, const char *name)
{
    return schema->folds_names && g_utf8_validate(name, -1, NULL) ? g_utf8_strdown(name, -1)
                                                                  : g_strdup(name);
}

static char *index_key(const Schema *schema, const char *database, const char *name)
{
    g_autofree char *joined = g_strdup_printf("%zu %s%s", strlen(database), database, name);
    return spell(schema, joined);
}

Table *schema_find(const Schema *schema, const char *database, const char *name)
{
    g_autofree char *key = index_key(schema, database, name);
    return g_hash_table_lookup(schema->tables, key);
}

static Table *build_table(const Schema *schema, const char *database, const char *name)
{
    g_autofree char *spelt_database = spell(schema, database), *spelt_name = spell(schema, name);
    Table *table = table_new(spelt_database, spelt_name);
    for (unsigned i = 0; i < schema->config->mappings->len; i++) {
        Use use = {.mapping = schema->config->mappings->pdata[i]};
        if (table_pattern_match(use.mapping->table, table->database, table->name,
                                schema->folds_names, &use.match))
            g_array_append_val(table->uses, use);
    }
    return table;
}

static Table *insert(Schema *schema, Table *table)
{
    g_hash_table_insert(schema->tables, index_key(schema, table->database, table->name), table);
    return table;
}

Table *schema_add(Schema *schema, const char *database, const char *name)
{
    Table *table = schema_find(schema, database, name);
    return table != NULL ? table : insert(schema, build_table(schema, database, name));
}

Table *schema_track(Schema *schema, const char *database, const char *name)
{
    Table *table = schema_find(schema, database, name);
    if (table != NULL)
        return table;
    table = build_table(schema, database, name);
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
        g_ptr_array_add(schema->due, table);
    table->due |= due;
}

void schema_changed(Schema *schema)
{
    g_clear_pointer(&schema->children, g_hash_table_unref);
    schema->generation++;
}

static void index_children(Schema *schema)
{
    schema->children = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, schema->tables);
    for (void *value; g_hash_table_iter_next(&tables, NULL, &value);) {
        Table *table = value;
        for (unsigned i = 0; i < table->foreign_keys->len; i++) {
            Child child = {table, table->foreign_keys->pdata[i]};
            Table *parent =
                schema_find(schema, child.key->parent_database, child.key->parent_table);
            GArray *children = g_hash_table_lookup(schema->children, parent);
            if (children == NULL) {
                children = g_array_new(FALSE, FALSE, sizeof(Child));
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

const GPtrArray *schema_result(const Schema *schema, const Mapping *mapping)
{
    return g_hash_table_lookup(schema->results, mapping->name);
}
