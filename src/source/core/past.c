#include "past.h"

static void past_table_free(void *data)
{
    PastTable *table = data;
    g_clear_pointer(&table->memory, row_memory_free);
    g_ptr_array_unref(table->columns);
    g_ptr_array_unref(table->routes);
    g_hash_table_unref(table->indexes);
    g_clear_pointer(&table->links, g_ptr_array_unref);
    g_free(table);
}

Past *past_new(Schema *schema, LoggingHabits habits)
{
    g_autoptr(GHashTable) plan = lookback_plan(schema, habits);
    if (g_hash_table_size(plan) == 0)
        return NULL;
    Past *past = g_new(Past, 1);
    *past = (Past){.schema = schema,
                   .plan = g_steal_pointer(&plan),
                   .tables = g_hash_table_new_full(NULL, NULL, NULL, past_table_free),
                   .has_partial_images = habits.has_partial_images};
    return past;
}

void past_free(Past *past)
{
    g_hash_table_unref(past->tables);
    g_hash_table_unref(past->plan);
    g_free(past);
}

/* Returns its place. */
static unsigned add_column(PastTable *table, const char *name)
{
    TableColumn *column = columns_find(table->table->columns, name);
    unsigned place = table->columns->len;
    if (column == NULL || column->type == NULL)
        table->is_usable = false;
    else if (!g_ptr_array_find(table->columns, column, &place))
        g_ptr_array_add(table->columns, column);
    table->is_usable &= table->columns->len <= MOST_PAST_COLUMNS;
    return place;
}

static ColumnSet add_columns(PastTable *table, char *const *names)
{
    ColumnSet set = {0};
    for (; names[set.count] != NULL && set.count < MOST_KEY_PARTS; set.count++)
        set.places[set.count] = add_column(table, names[set.count]);
    return set;
}

static PastTable *past_table_new(Past *past, Table *source)
{
    PastTable *table = g_new(PastTable, 1);
    *table = (PastTable){.table = source,
                         .columns = g_ptr_array_new(),
                         .routes = g_ptr_array_new_with_free_func(route_free),
                         .indexes = g_hash_table_new(NULL, NULL),
                         .is_usable = true};
    for (unsigned i = 0; i < source->foreign_keys->len; i++)
        add_columns(table, ((const ForeignKey *)source->foreign_keys->pdata[i])->columns);
    const GArray *children = schema_children(past->schema, source);
    for (unsigned i = 0; children != NULL && i < children->len; i++)
        if (g_hash_table_contains(past->plan, g_array_index(children, ChildTable, i).table))
            add_columns(table, g_array_index(children, ChildTable, i).key->parent_columns);
    /* A route's `wire` is here the place of the column in a RowVersion. */
    for (unsigned u = 0; u < source->uses->len; u++) {
        Route *route =
            route_new_unlogged(past->schema, source, &g_array_index(source->uses, Use, u));
        for (size_t i = 0; i < route->use->mapping->input_count; i++)
            if (route->inputs[i].column != NULL)
                route->inputs[i].wire = (int)add_column(table, route->use->mapping->inputs[i].name);
        g_ptr_array_add(table->routes, route);
    }
    return table;
}

PastTable *past_table(Past *past, Table *table)
{
    PastTable *known = g_hash_table_lookup(past->tables, table);
    if (known == NULL && g_hash_table_contains(past->plan, table))
        g_hash_table_insert(past->tables, table, known = past_table_new(past, table));
    return known;
}

const GPtrArray *past_links(Past *past, PastTable *parent)
{
    if (parent->links != NULL)
        return parent->links;
    parent->links = g_ptr_array_new_with_free_func(g_free);
    const GArray *children = schema_children(past->schema, parent->table);
    for (unsigned i = 0; children != NULL && i < children->len; i++) {
        const ChildTable *edge = &g_array_index(children, ChildTable, i);
        PastTable *child = past_table(past, edge->table);
        if (child == NULL)
            continue;
        g_autoptr(GPtrArray) below = schema_descendants(past->schema, edge->table);
        PastLink link = {edge->key, child, add_columns(parent, edge->key->parent_columns),
                         add_columns(child, edge->key->columns),
                         g_ptr_array_find(below, parent->table, NULL)};
        g_ptr_array_add(parent->links, g_memdup2(&link, sizeof link));
    }
    return parent->links;
}

/* Whether a SELECT for its text finds the row. */
static bool can_be_key(const Column *type)
{
    return column_is_spellable(type) && type->type != COLUMN_FLOAT && type->type != COLUMN_DOUBLE;
}

static void note_indexes(PastTable *table, const GPtrArray *present)
{
    for (unsigned i = 0; i < table->table->foreign_keys->len; i++) {
        ForeignKey *key = table->table->foreign_keys->pdata[i];
        for (unsigned j = 0; j < present->len; j++) {
            const ForeignKey *now = present->pdata[j];
            if (g_strv_equal((const char **)key->columns, (const char **)now->columns))
                g_hash_table_insert(table->indexes, key, (char *)now->index);
        }
    }
}

void past_describe(Past *past, PastTable *table, const CatalogTable *read)
{
    table->is_described = true;
    /* Other engines have no snapshots. */
    table->is_usable &= read->access == TABLE_READABLE && read->is_innodb;
    if (table->is_usable)
        note_indexes(table, read->foreign_keys);
    bool has_key = true;
    for (unsigned i = 0; table->is_usable && i < read->columns->len; i++) {
        const TableColumn *column = read->columns->pdata[i];
        if (!column->primary)
            continue;
        has_key &= can_be_key(column->type) && table->key.count < MOST_KEY_PARTS;
        if (has_key)
            table->key.places[table->key.count++] = add_column(table, column->name);
    }
    if (!has_key)
        table->key.count = 0;
    bool may_lack_values = past->has_partial_images && table->columns->len > table->key.count;
    if (table->is_usable && (may_lack_values || table->table->foreign_keys->len > 0))
        table->memory = row_memory_new(table->columns, &table->key, &past->bytes);
}

void past_trim(Past *past, unsigned generation)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, past->tables);
    for (PastTable *table; g_hash_table_iter_next(&each, NULL, (void **)&table);)
        if (table->memory != NULL)
            row_memory_trim(table->memory, generation);
}
