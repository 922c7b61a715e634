#include "schema_private.h"

#include "cachetail/mapping/content.h"

TableColumn *table_column_new(const char *name)
{
    TableColumn *column = g_new0(TableColumn, 1);
    column->name = g_intern_string(name);
    return column;
}

static void table_column_free(TableColumn *column)
{
    column_free(column->type);
    g_free(column);
}

void table_column_take_type(TableColumn *column, const CatalogColumn *from)
{
    column_free(column->type);
    *column = (TableColumn){.name = column->name,
                            .type = column_copy(from->column),
                            .nullable = from->nullable,
                            .generated = from->generated,
                            .auto_increment = from->auto_increment};
}

GPtrArray *columns_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)table_column_free);
}

int columns_index(const GPtrArray *columns, const char *name)
{
    for (unsigned i = 0; columns != NULL && i < columns->len; i++)
        if (catalog_same_column(((const TableColumn *)columns->pdata[i])->name, name))
            return (int)i;
    return -1;
}

TableColumn *columns_find(const GPtrArray *columns, const char *name)
{
    int index = columns_index(columns, name);
    return index >= 0 ? columns->pdata[index] : NULL;
}

void columns_put(GPtrArray *columns, const char *name, const Column *type)
{
    g_ptr_array_remove(columns, columns_find(columns, name));
    TableColumn *column = table_column_new(name);
    column->type = column_copy(type);
    g_ptr_array_add(columns, column);
}

Table *table_new(const char *database, const char *name)
{
    Table *table = g_new(Table, 1);
    *table = (Table){.database = g_strdup(database),
                     .name = g_strdup(name),
                     .uses = g_array_new(FALSE, FALSE, sizeof(Use)),
                     .columns = columns_new(),
                     .former = columns_new(),
                     .foreign_keys = g_ptr_array_new()};
    return table;
}

void table_free(Table *table)
{
    g_free(table->database);
    g_free(table->name);
    g_array_unref(table->uses);
    g_ptr_array_unref(table->columns);
    g_ptr_array_unref(table->former);
    g_clear_pointer(&table->declared, g_ptr_array_unref);
    g_ptr_array_unref(table->foreign_keys);
    catalog_table_free(table->ahead);
    g_free(table->sweep_reason);
    g_free(table);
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
        if (catalog_find_column(read, column->name) == NULL)
            table_remember(table, column);
    }
    g_ptr_array_set_size(table->columns, 0);
    for (unsigned i = 0; i < read->columns->len; i++) {
        const CatalogColumn *from = &g_array_index(read->columns, CatalogColumn, i);
        TableColumn *column = table_column_new(from->column->name);
        table_column_take_type(column, from);
        g_ptr_array_add(table->columns, column);
    }
    table->versioned = read->versioned;
}

void table_assert_legal(const Table *table, bool is_unconfirmed)
{
    bool has_doubts = table->order_doubted || table->keys_doubted || table->ahead != NULL;
    for (unsigned i = 0; i < table->columns->len; i++)
        has_doubts |= ((const TableColumn *)table->columns->pdata[i])->doubted;
    /* Only the horizon lifts a doubt, and it looks only at the unconfirmed. */
    g_assert(!has_doubts || is_unconfirmed);
    /* A declared type is kept from its DDL, through the read, to the horizon. */
    g_assert(table->declared == NULL || table->due != 0 || is_unconfirmed);
    /* Only a read releases a sweep that waits. */
    g_assert(table->sweep_reason == NULL || table->due != 0);
}

char *table_describe_missing(const Table *table, const char *column)
{
    g_autofree const char **names = g_new(const char *, table->columns->len);
    for (unsigned i = 0; i < table->columns->len; i++)
        names[i] = ((const TableColumn *)table->columns->pdata[i])->name;
    return describe_missing_column(table->database, table->name, column, names,
                                   table->columns->len);
}

/* A generated column may follow from any other. */
static bool may_follow(const Table *table, const char *name, const char *other)
{
    const TableColumn *column = columns_find(table->columns, name);
    return catalog_same_column(name, other) || (column != NULL && column->generated);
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
