/* A table as it was at the tail's position in the binlog.
 *
 * Each part of its definition (the order of its columns, the type of each, its foreign keys) goes
 * round three states:
 *
 *   known     It is right for the tail's position.
 *   due       DDL has changed it. It must be read from the server before the next event.
 *   doubted   It has been read, but the server may have been further on. It is known again when
 *             the tail reaches the horizon (see schema.h), and due again if DDL comes first.
 *
 * table_assert_legal() says which combinations can occur. */
#pragma once

#include "cachetail/binlog/definition.h"
#include "cachetail/mapping/mapping_index.h"

typedef struct {
    const char *name; /* interned */
    Column *type;     /* NULL if it is not known */
    bool nullable;
    bool generated;
    bool auto_increment;
    bool doubted;
    bool due; /* `type` is the one from before the DDL */
} TableColumn;

enum {
    DUE_TYPES = 1 << 0,
    DUE_KEYS = 1 << 1,
    DUE_ALL = 1 << 2,
};

typedef struct {
    char *database;
    char *name;
    GArray *uses;       /* of Use */
    TableAccess access; /* if it cannot be read, the rest is the last that was known */
    GPtrArray *columns; /* of TableColumn, in the order of a row */
    GPtrArray *former;  /* those that were dropped or renamed: keys may still have their shape */
    GPtrArray *foreign_keys;
    bool versioned;

    unsigned due;
    char *sweep_reason; /* why its keys are to be swept in their new shape once that is read */
    Pb__Sweep__Cause sweep_cause;

    bool order_doubted;
    bool keys_doubted;
    CatalogTable *ahead; /* what was read, for the tail to compare with at the horizon */
    GPtrArray *declared; /* NULL, or key columns with the types that DDL wrote meanwhile */

    bool missed;         /* rows changed while a mapping could not be applied */
    unsigned reread_for; /* the hash of a table map that did not fit it */
} Table;

/* `is_unconfirmed`: it has been read, or restored, since the tail last reached a horizon. */
void table_assert_legal(const Table *table, bool is_unconfirmed);

/* The mapping must match the table. */
const Use *table_find_use(const Table *table, const Mapping *mapping);

/* describe_missing_column() of this table. */
char *table_describe_missing(const Table *table, const char *column);

/* Whether a change to this column can matter to the mapping. */
bool table_column_matters(const Table *table, const Mapping *mapping, const char *column);

/* An array that owns its TableColumns. */
GPtrArray *columns_new(void);

/* Gives the name a copy of this type, in place of any that it had. */
void columns_put(GPtrArray *columns, const char *name, const Column *type);

/* -1, or NULL, if there is none. `columns` may be NULL. */
int columns_index(const GPtrArray *columns, const char *name);
TableColumn *columns_find(const GPtrArray *columns, const char *name);
