/* A table's definition, as a server's catalog gave it. mysql/catalog.h does the asking. */
#pragma once

#include "cachetail/binlog/column.h"
#include "cachetail/binlog/foreign_key.h"

typedef struct {
    char *database;
    char *name;
} TableName;

/* An array that owns its TableName pointers. */
GPtrArray *table_names_new(void);
void table_names_add(GPtrArray *names, const char *database, const char *name);

typedef enum {
    TABLE_READABLE,
    TABLE_ABSENT,
    TABLE_IS_VIEW,
    TABLE_DENIED,
    TABLE_UNOPENABLE,
} TableAccess;

/* Follows the table's name in a message: "does not exist". "" for TABLE_READABLE. */
const char *table_access_text(TableAccess access);

/* The reverse, for a stored catalog. */
TableAccess table_access_parse(const char *text);

typedef struct {
    Column *column;
    bool nullable;
    bool generated;
    bool auto_increment;
} CatalogColumn;

typedef struct {
    TableAccess access;      /* the rest means something only if it is TABLE_READABLE */
    GArray *columns;         /* of CatalogColumn, in the order of a row image */
    GPtrArray *foreign_keys; /* of ForeignKey */
    bool versioned;          /* MariaDB's system versioning, which logs a DELETE as an UPDATE */
} CatalogTable;

/* Readable, with no columns and no foreign keys. It owns those that are added. */
CatalogTable *catalog_table_new(void);
void catalog_table_free(CatalogTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CatalogTable, catalog_table_free)

/* NULL if there is none. */
const CatalogColumn *catalog_find_column(const CatalogTable *table, const char *name);

/* Column names ignore case. */
bool catalog_same_column(const char *a, const char *b);

/* Says that the table has no such column, and which of its `names` was probably meant. The caller
 * frees it. */
char *describe_missing_column(const char *database, const char *table, const char *column,
                              const char *const *names, size_t count);
