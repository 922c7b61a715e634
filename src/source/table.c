#include "cachetail/source/table.h"

#include "cachetail/base/suggest.h"
#include "cachetail/mapping/content.h"

Slot *slot_new(const char *name)
{
    Slot *slot = g_new0(Slot, 1);
    slot->name = g_intern_string(name);
    return slot;
}

static void slot_free(Slot *slot)
{
    column_free(slot->column);
    g_free(slot);
}

void slot_take_type(Slot *slot, const CatalogColumn *from)
{
    column_free(slot->column);
    *slot = (Slot){.name = slot->name,
                   .column = column_copy(from->column),
                   .nullable = from->nullable,
                   .generated = from->generated,
                   .auto_increment = from->auto_increment};
}

GPtrArray *slots_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)slot_free);
}

int slots_index(const GPtrArray *slots, const char *name)
{
    for (unsigned i = 0; slots != NULL && i < slots->len; i++)
        if (catalog_same_column(((const Slot *)slots->pdata[i])->name, name))
            return (int)i;
    return -1;
}

Slot *slots_find(const GPtrArray *slots, const char *name)
{
    int index = slots_index(slots, name);
    return index >= 0 ? slots->pdata[index] : NULL;
}

void slots_put(GPtrArray *slots, const char *name, const Column *column)
{
    g_ptr_array_remove(slots, slots_find(slots, name));
    Slot *slot = slot_new(name);
    slot->column = column_copy(column);
    g_ptr_array_add(slots, slot);
}

Table *table_new(const char *database, const char *name)
{
    Table *table = g_new(Table, 1);
    *table = (Table){.database = g_strdup(database),
                     .name = g_strdup(name),
                     .uses = g_array_new(FALSE, FALSE, sizeof(Use)),
                     .slots = slots_new(),
                     .former = slots_new(),
                     .foreign_keys = g_ptr_array_new()};
    return table;
}

void table_free(Table *table)
{
    g_free(table->database);
    g_free(table->name);
    g_array_unref(table->uses);
    g_ptr_array_unref(table->slots);
    g_ptr_array_unref(table->former);
    g_clear_pointer(&table->declared, g_ptr_array_unref);
    g_ptr_array_unref(table->foreign_keys);
    catalog_table_free(table->ahead);
    g_free(table->sweep_due);
    g_free(table);
}

const Use *table_find_use(const Table *table, const Mapping *mapping)
{
    const Use *use = &g_array_index(table->uses, Use, 0);
    while (use->mapping != mapping)
        use++;
    return use;
}

void table_remember(Table *table, const Slot *slot)
{
    if (slot->column != NULL)
        slots_put(table->former, slot->name, slot->column);
}

void table_adopt(Table *table, const CatalogTable *read)
{
    for (unsigned i = 0; i < table->slots->len; i++) {
        const Slot *slot = table->slots->pdata[i];
        if (catalog_find_column(read, slot->name) == NULL)
            table_remember(table, slot);
    }
    g_ptr_array_set_size(table->slots, 0);
    for (unsigned i = 0; i < read->columns->len; i++) {
        const CatalogColumn *column = &g_array_index(read->columns, CatalogColumn, i);
        Slot *slot = slot_new(column->column->name);
        slot_take_type(slot, column);
        g_ptr_array_add(table->slots, slot);
    }
    table->versioned = read->versioned;
}

char *table_describe_missing(const Table *table, const char *column)
{
    g_autofree const char **names = g_new(const char *, table->slots->len);
    for (unsigned i = 0; i < table->slots->len; i++)
        names[i] = ((const Slot *)table->slots->pdata[i])->name;
    g_autofree char *remedy = suggest_remedy(column, names, table->slots->len);
    return g_strdup_printf("%s.%s has no column \"%s\"; %s", table->database, table->name, column,
                           remedy);
}

/* A generated column may follow from any other. */
static bool may_follow(const Table *table, const char *name, const char *column)
{
    const Slot *slot = slots_find(table->slots, name);
    return catalog_same_column(name, column) || (slot != NULL && slot->generated);
}

bool table_column_matters(const Table *table, const Mapping *mapping, const char *column)
{
    if (mapping->watch == NULL)
        return true;
    for (unsigned i = 0; mapping->feeds->len > 0 && i < table->slots->len; i++) {
        const char *name = ((const Slot *)table->slots->pdata[i])->name;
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
