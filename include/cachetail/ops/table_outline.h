/* As much of a table's definition as the search for a family's table needs. A *row* is an array
 * with a Bytes for each of its columns, whose data is NULL for NULL. */
#pragma once

#include "cachetail/base/key_set.h"
#include "cachetail/binlog/column.h"

#define MOST_OUTLINED 64 /* columns */
#define LONGEST_CELL 255 /* in characters; a longer one is cut */

typedef struct {
    Column *type;
    bool is_nullable;
    bool is_indexed; /* an index starts with it */
    bool is_unique;
    bool is_primary;   /* it is the whole primary key */
    uint64_t partners; /* a bit for each column that follows it in a unique index */
} OutlinedColumn;

typedef struct {
    char *database;
    char *name;
    OutlinedColumn columns[MOST_OUTLINED];
    unsigned count;
    KeySet names; /* from words_add_table() */
} TableOutline;

/* With no columns. It owns the types of those that are added. */
TableOutline *table_outline_new(const char *database, const char *name);
void table_outline_free(TableOutline *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TableOutline, table_outline_free)

/* -1 if it has none of that name. */
int table_outline_find(const TableOutline *table, const char *column);

/* Adds the words of its own name, its database's and its columns'. */
void table_outline_add_words(const TableOutline *table, KeySet *words);
