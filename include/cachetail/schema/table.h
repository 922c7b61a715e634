/* A table as it was at the tail's position in the binlog.
 *
 * Each part of its definition (the order of its columns, the type of each, its foreign keys) goes
 * round three states:
 *
 *   known     It is right for the tail's position.
 *   due       DDL has changed it. It must be read from the server before the next event.
 *   doubted   It has been read, but the server may have been further on. It is known again when
 *             the tail reaches the horizon (see schema.h), and due again if DDL comes first. */
#pragma once

#include "cachetail/binlog/definition.h"
#include "cachetail/mapping/mapping_index.h"

enum {
    DUE_TYPES = 1 << 0,
    DUE_KEYS = 1 << 1,
    DUE_ALL = 1 << 2,
};

typedef struct {
    char *database;
    char *name;
    GArray *uses;       /* of Use: the mappings that name it, and then the derived ones */
    TableAccess access; /* if it cannot be read, the rest is the last that was known */
    GPtrArray *columns; /* of TableColumn, in the order of a row */
    GPtrArray *former;  /* those that were dropped or renamed: keys may still have their shape */
    GPtrArray *foreign_keys;
    bool versioned;
    bool is_innodb, is_memory; /* as this process last read it; neither if it has not */
    char *view;                /* as in a CatalogTable */

    /* Private to the schema: the Compilations of its mappings' SQL, and those that read it. */
    GPtrArray *compilations;
    GPtrArray *readers;

    unsigned due;
    char *sweep_reason; /* why its keys are to be swept in their new shape once that is read */
    Pb__Sweep__Cause sweep_cause;

    bool order_doubted;
    bool keys_doubted;
    CatalogTable *ahead; /* what was read, for the tail to compare with at the horizon */
    GPtrArray *declared; /* key columns with the types that DDL wrote meanwhile */
    /* NULL, or the mapped table that it was until a rename, when its types were not known. */
    char *was_database;
    char *was_name;

    char *unseen_cascade; /* NULL, or why rows may have been changed by a cascade, unseen */
    bool missed;          /* rows changed while a mapping could not be applied */
    unsigned reread_for;  /* the hash of a table map that did not fit it */
} Table;

/* Whether it may exist, with a definition that could not be read. */
bool table_is_hidden(const Table *table);

/* By database and then by name, for g_ptr_array_sort(). */
int table_compare_indirectly(const void *a, const void *b);

/* The mapping must match the table. */
const Use *table_find_use(const Table *table, const Mapping *mapping);

/* Whether a change to this column can matter to the mapping. */
bool table_column_matters(const Table *table, const Mapping *mapping, const char *column);
