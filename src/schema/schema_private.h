/* What the files of src/schema share. */
#pragma once

#include "cachetail/schema/schema.h"

/* What is known of one mapping. */
typedef struct {
    const Mapping *mapping;
    GPtrArray *tables; /* the tracked Tables that it matches */
    /* These are about its `keys_from`. */
    GPtrArray *result; /* its TableColumns when it was last read, or NULL */
    char *refusal;     /* why it could not be read since, or NULL */
    bool met_lock;     /* that was only a lock */
    bool is_due;
} MappingSchema;

struct Schema {
    const Config *config;
    bool folds_names;
    unsigned generation;
    MappingIndex *index;
    GPtrArray *tables;
    GHashTable *by_name;  /* of Table */
    GHashTable *mappings; /* a Mapping to its MappingSchema */
    GHashTable *children; /* see schema_children(); NULL until it is needed */

    /* What is to be read, in this order. */
    bool list_is_due;
    GQueue due_results;    /* of MappingSchema */
    GPtrArray *due_tables; /* the last goes first */
    bool horizon_is_due;

    Position *horizon;
};

/* ---- table.c ---- */

/* Keeps the column's type under its name, for the shapes of keys. */
void table_remember(Table *table, const TableColumn *column);

/* Replaces the columns with the catalog's, which it then shares with `read`. */
void table_adopt(Table *table, const CatalogTable *read);

/* ---- schema.c ---- */

MappingSchema *schema_of_mapping(const Schema *schema, const Mapping *mapping);

Table *schema_find(const Schema *schema, const char *database, const char *name);

/* Finds the table, or adds it with nothing known. */
Table *schema_add(Schema *schema, const char *database, const char *name);

/* Frees the table, which has nothing due and no children. */
void schema_remove(Schema *schema, Table *table);

/* Does nothing for a mapping without `keys_from`. */
void schema_mark_result_due(Schema *schema, const Mapping *mapping);

/* Takes the array. */
void schema_set_foreign_keys(Schema *schema, Table *table, GPtrArray *keys);

typedef struct {
    Table *table;
    const ForeignKey *key;
} ChildTable;

/* The foreign keys by which a change to `parent` changes other rows: a GArray of ChildTable, or
 * NULL. */
const GArray *schema_children(Schema *schema, const Table *parent);

/* ---- schema_sweep.c ---- */

#define SCHEMA_CHANGE(text) ((SweepReason){PB__SWEEP__CAUSE__SCHEMA_CHANGE, text})

/* Of every key that a table feeds to the mapping, with these types. */
void sweep_use(Batch *sweeps, const Use *use, const Column *const *columns, SweepReason reason);

/* These use the types that are known. Where one is not, they mark the table as missed. */
void schema_sweep_use(Schema *schema, Table *table, const Use *use, SweepReason reason,
                      Batch *sweeps);
void schema_sweep_table(Schema *schema, Table *table, SweepReason reason, Batch *sweeps);

/* ---- schema_faults.c ---- */

/* A fault that has left keys of the mapping stale, or NULL. A column that a table has never had is
 * not one, since no key is spelled with it. The caller frees it. */
char *schema_find_backlog(const Schema *schema, const Mapping *mapping);
