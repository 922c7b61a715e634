/* A table's definition, as a server's catalog gave it. mysql/catalog.h does the asking. */
#pragma once

#include "cachetail/binlog/column.h"
#include "cachetail/binlog/foreign_key.h"
#include "cachetail/sql/names.h"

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
    const char *name; /* interned */
    Column *type;     /* NULL if it is not known */
    bool nullable;
    bool generated;
    bool auto_increment;
    bool invisible;   /* to SELECT * */
    bool primary;     /* in the primary key when it was read; DDL is not followed for this */
    bool is_sole_key; /* it is the whole PRIMARY KEY; false where that is not known */
    bool doubted;     /* for this and `due`, see schema/table.h */
    bool due;         /* `type` is the one from before the DDL */
} TableColumn;

/* An array that owns its TableColumns. */
GPtrArray *columns_new(void);

/* Appends one that takes `type`, which may be NULL. */
TableColumn *columns_add(GPtrArray *columns, const char *name, Column *type);

/* Gives the name a copy of this type, in place of any that it had. */
void columns_put(GPtrArray *columns, const char *name, const Column *type);

/* -1, or NULL, if there is none. `columns` may be NULL. Names ignore case. */
int columns_index(const GPtrArray *columns, const char *name);
TableColumn *columns_find(const GPtrArray *columns, const char *name);

/* Says that the table has no such column, and which was probably meant. The caller frees it. */
char *columns_describe_missing(const GPtrArray *columns, const char *database, const char *table,
                               const char *name);

typedef struct {
    TableAccess access;
    char *view; /* for TABLE_IS_VIEW: a SELECT that gives the same, if that can be read */
    /* The rest means something only for TABLE_READABLE. */
    GPtrArray *columns;      /* of TableColumn, in the order of a row image */
    GPtrArray *foreign_keys; /* of ForeignKey: those that change its rows */
    bool versioned;          /* MariaDB's system versioning, which logs a DELETE as an UPDATE */
    bool is_innodb;
    bool is_memory;
} CatalogTable;

/* Readable, with no columns and no foreign keys. It owns those that are added. */
CatalogTable *catalog_table_new(void);
void catalog_table_free(CatalogTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CatalogTable, catalog_table_free)

/* How many are read together. */
#define MOST_GROUPED_TABLES 500

/* An array that owns its CatalogTables. */
GPtrArray *catalog_tables_new(void);
