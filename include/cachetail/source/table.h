/* A table as it was at the tail's place in the binlog. */
#pragma once

#include "cachetail/mapping/mapping_index.h"
#include "cachetail/mysql/catalog.h"

/* A column's place in the row. */
typedef struct {
    const char *name; /* interned */
    Column *column;   /* NULL if its type is not known */
    bool nullable;
    bool generated;
    bool auto_increment;
    bool doubted; /* its type was read ahead of the tail */
    bool due;     /* DDL has set its type, and `column` is the one from before */
} Slot;

enum {
    DUE_TYPES = 1 << 0,
    DUE_KEYS = 1 << 1,
    DUE_ALL = 1 << 2,
};

typedef struct {
    char *database;
    char *name;
    GArray *uses;        /* of Use */
    const char *problem; /* NULL, or why it cannot be read; the rest is then the last known */
    GPtrArray *slots;
    GPtrArray *former;   /* Slots that were dropped or renamed: keys may still have their shape */
    GPtrArray *declared; /* NULL, or Slots with the types that doubted DDL wrote; see declared.h */
    GPtrArray *foreign_keys;
    bool versioned;

    bool doubted;        /* the order of its columns was read ahead of the tail */
    bool keys_doubted;   /* its foreign keys were */
    CatalogTable *ahead; /* what was read, for the tail to compare with when it gets there */
    unsigned due;        /* what to read from the server before going on */
    char *sweep_due;     /* why its keys are to be swept in their new shape, once that is read */
    bool missed;         /* rows changed while a mapping could not be applied */
    unsigned checked;    /* the hash of a table map that it was read again for */
} Table;

Table *table_new(const char *database, const char *name);
void table_free(Table *table);

/* The mapping must match the table. */
const Use *table_find_use(const Table *table, const Mapping *mapping);

/* Of a GPtrArray that owns them. */
GPtrArray *slots_new(void);
Slot *slot_new(const char *name);
void slot_take_type(Slot *slot, const CatalogColumn *from);

/* -1, or NULL, if there is none. */
int slots_index(const GPtrArray *slots, const char *name);
Slot *slots_find(const GPtrArray *slots, const char *name);

/* Gives the name this type, in place of any that it had. */
void slots_put(GPtrArray *slots, const char *name, const Column *column);

/* Keeps the slot's type under its name, for the shapes of keys. */
void table_remember(Table *table, const Slot *slot);

/* Replaces the columns with the catalog's. */
void table_adopt(Table *table, const CatalogTable *read);

/* Says that the table has no such column, and which was probably meant. The caller frees it. */
char *table_describe_missing(const Table *table, const char *column);

/* Whether a change to this column can matter to the mapping. */
bool table_column_matters(const Table *table, const Mapping *mapping, const char *column);
