/* What a look back knows of the planned tables: which columns matter, how their foreign keys link
 * them, and the rows that the snapshot may lack. It lasts for one generation of the schema. */
#pragma once

#include "cachetail/schema/lookback_plan.h"
#include "row_keys.h"
#include "row_memory.h"

/* So that a set of a table's columns fits a word. */
#define MOST_PAST_COLUMNS 64

typedef struct PastTable PastTable;

/* A foreign key that cascades. */
typedef struct {
    const ForeignKey *key;
    PastTable *child;
    ColumnSet parent_columns;
    ColumnSet child_columns;
    bool is_cyclic; /* the child's changes can reach the parent again */
} PastLink;

struct PastTable {
    Table *table;
    GPtrArray *columns; /* the TableColumns that its RowVersions have */
    GPtrArray *routes;  /* one for each of its uses */
    GPtrArray *links;   /* to its planned children; NULL until past_links() */
    bool is_described;
    bool is_usable; /* so far as is known */
    /* Once it is described. */
    ColumnSet key;
    GHashTable *indexes; /* from a ForeignKey of `table` to its index's name */
    RowMemory *memory;   /* NULL if it needs none */
};

typedef struct {
    Schema *schema;
    GHashTable *plan;
    GHashTable *tables; /* from a Table to its PastTable, once that has been asked for */
    bool has_partial_images;
    unsigned generation; /* of what is being remembered */
    size_t bytes;
} Past;

/* NULL if no table needs a look back. */
Past *past_new(Schema *schema, LoggingHabits habits);
void past_free(Past *past);

/* NULL unless it is planned. */
PastTable *past_table(Past *past, Table *table);

const GPtrArray *past_links(Past *past, PastTable *parent);

/* `read` is from the server's catalog, which alone has the primary key and the engine. */
void past_describe(Past *past, PastTable *table, const CatalogTable *read);

/* As row_memory_trim(), for every table. */
void past_trim(Past *past, unsigned generation);
