#include "cachetail/binlog/definition.h"

#include "cachetail/base/suggest.h"

/* Checkpoints store these texts, so they cannot be reworded. */
static const char *const access_texts[] = {
    [TABLE_READABLE] = "",
    [TABLE_ABSENT] = "does not exist",
    [TABLE_IS_VIEW] = "is a view, and only tables have a binlog",
    [TABLE_DENIED] = "is a view, or mysql.user may not SELECT from it",
    [TABLE_UNOPENABLE] = "cannot be opened by the server",
};

const char *table_access_text(TableAccess access)
{
    return access_texts[access];
}

TableAccess table_access_parse(const char *text)
{
    for (size_t i = 0; i < G_N_ELEMENTS(access_texts); i++)
        if (g_str_equal(access_texts[i], text))
            return (TableAccess)i;
    return TABLE_UNOPENABLE;
}

static void table_name_free(void *data)
{
    TableName *name = data;
    g_free(name->database);
    g_free(name->name);
    g_free(name);
}

GPtrArray *table_names_new(void)
{
    return g_ptr_array_new_with_free_func(table_name_free);
}

void table_names_add(GPtrArray *names, const char *database, const char *name)
{
    TableName *added = g_new(TableName, 1);
    *added = (TableName){g_strdup(database), g_strdup(name)};
    g_ptr_array_add(names, added);
}

static void table_column_free(TableColumn *column)
{
    column_free(column->type);
    g_free(column);
}

GPtrArray *columns_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)table_column_free);
}

int columns_index(const GPtrArray *columns, const char *name)
{
    for (unsigned i = 0; columns != NULL && i < columns->len; i++)
        if (name_equal(((const TableColumn *)columns->pdata[i])->name, name))
            return (int)i;
    return -1;
}

TableColumn *columns_find(const GPtrArray *columns, const char *name)
{
    int index = columns_index(columns, name);
    return index >= 0 ? columns->pdata[index] : NULL;
}

TableColumn *columns_add(GPtrArray *columns, const char *name, Column *type)
{
    TableColumn *column = g_new(TableColumn, 1);
    *column = (TableColumn){.name = g_intern_string(name), .type = type};
    g_ptr_array_add(columns, column);
    return column;
}

void columns_put(GPtrArray *columns, const char *name, const Column *type)
{
    g_ptr_array_remove(columns, columns_find(columns, name));
    columns_add(columns, name, column_copy(type));
}

char *columns_describe_missing(const GPtrArray *columns, const char *database, const char *table,
                               const char *name)
{
    g_autofree const char **names = g_new(const char *, columns->len);
    for (unsigned i = 0; i < columns->len; i++)
        names[i] = ((const TableColumn *)columns->pdata[i])->name;
    g_autofree char *remedy = suggest_remedy(name, names, columns->len);
    return g_strdup_printf("%s.%s has no column \"%s\"; %s", database, table, name, remedy);
}

CatalogTable *catalog_table_new(void)
{
    CatalogTable *table = g_new0(CatalogTable, 1);
    table->columns = columns_new();
    table->foreign_keys = g_ptr_array_new_with_free_func(foreign_key_free);
    return table;
}

void catalog_table_free(CatalogTable *table)
{
    if (table == NULL)
        return;
    g_free(table->view);
    g_ptr_array_unref(table->columns);
    g_clear_pointer(&table->foreign_keys, g_ptr_array_unref);
    g_free(table);
}

GPtrArray *catalog_tables_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)catalog_table_free);
}
