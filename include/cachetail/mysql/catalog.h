/* Tables as the server defines them now. */
#pragma once

#include "cachetail/binlog/column.h"
#include "cachetail/binlog/foreign_key.h"
#include "cachetail/mysql/server.h"

typedef struct {
    char *database;
    char *name;
} TableName;

/* Every table that the user may see, views aside: an array that owns its TableName pointers. */
GPtrArray *catalog_list(Server *server, GError **error);

/* The same, but it may leave out those whose two names do not start so, which is quicker. */
GPtrArray *catalog_list_starting(Server *server, const char *database, const char *table,
                                 GError **error);

typedef struct {
    Column *column;
    bool nullable;
    bool generated;
    bool auto_increment;
} CatalogColumn;

#define CATALOG_ABSENT "does not exist"

typedef struct {
    const char *problem;     /* NULL, or why there is nothing else, such as CATALOG_ABSENT */
    GArray *columns;         /* of CatalogColumn, in the order of a row image */
    GPtrArray *foreign_keys; /* of ForeignKey */
    bool versioned;          /* MariaDB's system versioning, which logs a DELETE as an UPDATE */
} CatalogTable;

/* Shows every DDL statement that the binlog held before the call, and none that it does not hold
 * after it. A table that is missing or may not be read is no error. */
CatalogTable *catalog_read(Server *server, const char *database, const char *table, GError **error);

/* How many tables this process has read so far, on any thread. */
uint64_t catalog_count_reads(void);
void catalog_table_free(CatalogTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CatalogTable, catalog_table_free)

/* NULL if there is none. */
const CatalogColumn *catalog_find_column(const CatalogTable *table, const char *name);

/* Column names ignore case. */
bool catalog_same_column(const char *a, const char *b);
