#include "schema_private.h"

#include "cachetail/mapping/content.h"

bool table_is_hidden(const Table *table)
{
    return table->access != TABLE_READABLE && table->access != TABLE_ABSENT;
}

int table_compare_indirectly(const void *a, const void *b)
{
    const Table *first = *(const Table *const *)a, *second = *(const Table *const *)b;
    int order = strcmp(first->database, second->database);
    return order != 0 ? order : strcmp(first->name, second->name);
}

const Use *table_find_use(const Table *table, const Mapping *mapping)
{
    const Use *use = &g_array_index(table->uses, Use, 0);
    while (use->mapping != mapping)
        use++;
    return use;
}

void table_remember(Table *table, const TableColumn *column)
{
    if (column->type != NULL)
        columns_put(table->former, column->name, column->type);
}

void table_adopt(Table *table, const CatalogTable *read)
{
    for (unsigned i = 0; i < table->columns->len; i++) {
        const TableColumn *column = table->columns->pdata[i];
        if (columns_find(read->columns, column->name) == NULL)
            table_remember(table, column);
    }
    g_ptr_array_unref(table->columns);
    table->columns = g_ptr_array_ref(read->columns);
    table->versioned = read->versioned;
    table->is_innodb = read->is_innodb;
    table->is_memory = read->is_memory;
}

/* A generated column may follow from any other. */
static bool may_follow(const Table *table, const char *name, const char *other)
{
    const TableColumn *column = columns_find(table->columns, name);
    return name_equal(name, other) || (column != NULL && column->generated);
}

bool table_column_matters(const Table *table, const Mapping *mapping, const char *column)
{
    if (mapping->watch == NULL)
        return true;
    for (unsigned i = 0; mapping->feeds->len > 0 && i < table->columns->len; i++) {
        const char *name = ((const TableColumn *)table->columns->pdata[i])->name;
        if (may_follow(table, name, column) && content_may_read(mapping, name))
            return true;
    }
    for (char **name = mapping->watch; *name != NULL; name++)
        if (may_follow(table, *name, column))
            return true;
    for (size_t i = 0; i < mapping->input_count; i++)
        if (may_follow(table, mapping->inputs[i].name, column))
            return true;
    return false;
}
