/* The set of tracked tables. */
#include "cachetail/source/schema.h"

Schema *schema_new(const Config *config, bool folds_names)
{
    Schema *schema = g_new(Schema, 1);
    *schema = (Schema){
        .config = config,
        .folds_names = folds_names,
        .mappings = mapping_index_new(config->mappings, folds_names),
        .feeders = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        .unsettled = g_hash_table_new(NULL, NULL),
        .results_due = g_hash_table_new(NULL, NULL),
        .locked = g_hash_table_new(NULL, NULL),
        .tables =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)table_free),
        .results = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                         (GDestroyNotify)g_ptr_array_unref),
        .failures = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .due = g_ptr_array_new(),
        .generation = 1,
    };
    for (unsigned i = 0; i < config->mappings->len; i++)
        g_hash_table_insert(schema->feeders, config->mappings->pdata[i], g_ptr_array_new());
    return schema;
}

void schema_free(Schema *schema)
{
    if (schema == NULL)
        return;
    mapping_index_free(schema->mappings);
    g_clear_pointer(&schema->children, g_hash_table_unref);
    g_hash_table_unref(schema->tables);
    g_hash_table_unref(schema->feeders);
    g_hash_table_unref(schema->unsettled);
    g_hash_table_unref(schema->results_due);
    g_hash_table_unref(schema->locked);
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
    /* No name holds this byte, since it is not UTF-8. */
    g_autofree char *first = spell(schema, database), *second = spell(schema, name);
    return g_strconcat(first, "\xff", second, NULL);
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
    mapping_index_find(schema->mappings, table->database, table->name, table->uses);
    return table;
}

static GPtrArray *feeders_of(const Schema *schema, const Table *table, unsigned use)
{
    return g_hash_table_lookup(schema->feeders, g_array_index(table->uses, Use, use).mapping);
}

static Table *insert(Schema *schema, Table *table)
{
    g_hash_table_insert(schema->tables, index_key(schema, table->database, table->name), table);
    for (unsigned i = 0; i < table->uses->len; i++)
        g_ptr_array_add(feeders_of(schema, table, i), table);
    return table;
}

void schema_remove(Schema *schema, Table *table)
{
    schema_set_foreign_keys(schema, table, g_ptr_array_new());
    for (unsigned i = 0; i < table->uses->len; i++)
        g_ptr_array_remove_fast(feeders_of(schema, table, i), table);
    g_autofree char *key = index_key(schema, table->database, table->name);
    g_hash_table_remove(schema->unsettled, table);
    g_hash_table_remove(schema->tables, key);
}

const GPtrArray *schema_feeders(const Schema *schema, const Mapping *mapping)
{
    return g_hash_table_lookup(schema->feeders, mapping);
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

void schema_mark_missed(Schema *schema, Table *table)
{
    schema->generation += !table->missed;
    table->missed = true;
}

void schema_set_foreign_keys(Schema *schema, Table *table, GPtrArray *keys)
{
    if (table->foreign_keys->len + keys->len > 0)
        g_clear_pointer(&schema->children, g_hash_table_unref);
    /* Its parents may no longer be needed. */
    for (unsigned i = 0; i < table->foreign_keys->len; i++) {
        const ForeignKey *key = table->foreign_keys->pdata[i];
        Table *parent = schema_find(schema, key->parent_database, key->parent_table);
        if (parent != NULL)
            g_hash_table_add(schema->unsettled, parent);
    }
    g_ptr_array_unref(table->foreign_keys);
    table->foreign_keys = keys;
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
