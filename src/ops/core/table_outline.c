#include "cachetail/ops/table_outline.h"

#include "cachetail/ops/words.h"
#include "cachetail/sql/names.h"

TableOutline *table_outline_new(const char *database, const char *name)
{
    TableOutline *table = g_new0(TableOutline, 1);
    table->database = g_strdup(database);
    table->name = g_strdup(name);
    words_add_table(&table->names, name);
    return table;
}

void table_outline_free(TableOutline *table)
{
    if (table == NULL)
        return;
    for (unsigned i = 0; i < table->count; i++)
        column_free(table->columns[i].type);
    key_set_clear(&table->names);
    g_free(table->database);
    g_free(table->name);
    g_free(table);
}

int table_outline_find(const TableOutline *table, const char *column)
{
    for (unsigned i = 0; i < table->count; i++)
        if (name_equal(table->columns[i].type->name, column))
            return (int)i;
    return -1;
}

static void add_words(const char *name, KeySet *words)
{
    g_autoptr(GString) word = g_string_new(NULL);
    for (Bytes rest = bytes_of_text(name); words_next(&rest, word);)
        key_set_add(words, bytes_of_string(word));
}

void table_outline_add_words(const TableOutline *table, KeySet *words)
{
    add_words(table->database, words);
    add_words(table->name, words);
    for (unsigned i = 0; i < table->count; i++)
        add_words(table->columns[i].type->name, words);
}
