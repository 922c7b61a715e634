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

static void clear_column(void *data)
{
    column_free(((CatalogColumn *)data)->column);
}

CatalogTable *catalog_table_new(void)
{
    CatalogTable *table = g_new0(CatalogTable, 1);
    table->columns = g_array_new(FALSE, FALSE, sizeof(CatalogColumn));
    g_array_set_clear_func(table->columns, clear_column);
    table->foreign_keys = g_ptr_array_new_with_free_func(foreign_key_free);
    return table;
}

void catalog_table_free(CatalogTable *table)
{
    if (table == NULL)
        return;
    g_array_unref(table->columns);
    g_clear_pointer(&table->foreign_keys, g_ptr_array_unref);
    g_free(table);
}

bool catalog_same_column(const char *a, const char *b)
{
    if (g_str_is_ascii(a) || g_str_is_ascii(b))
        return g_ascii_strcasecmp(a, b) == 0;
    g_autofree char *folded_a = g_utf8_casefold(a, -1), *folded_b = g_utf8_casefold(b, -1);
    return g_str_equal(folded_a, folded_b);
}

const CatalogColumn *catalog_find_column(const CatalogTable *table, const char *name)
{
    for (size_t i = 0; i < table->columns->len; i++) {
        const CatalogColumn *column = &g_array_index(table->columns, CatalogColumn, i);
        if (catalog_same_column(column->column->name, name))
            return column;
    }
    return NULL;
}

char *describe_missing_column(const char *database, const char *table, const char *column,
                              const char *const *names, size_t count)
{
    g_autofree char *remedy = suggest_remedy(column, names, count);
    return g_strdup_printf("%s.%s has no column \"%s\"; %s", database, table, column, remedy);
}
