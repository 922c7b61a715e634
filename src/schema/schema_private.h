/* What the files of src/schema share. */
#pragma once

#include "cachetail/mapping/fingerprint.h"
#include "cachetail/schema/schema.h"

/* What is known of one mapping. */
typedef struct {
    const Mapping *mapping;
    Pb__Definition *definition;
    GPtrArray *tables; /* the tracked Tables that it matches */
    GPtrArray *compilations;
    GPtrArray *result; /* see schema_result(): the last that was known */
    /* These are about its `keys_from`. */
    char *refusal; /* why it could not be read since, or NULL */
    bool met_lock; /* that was only a lock */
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

    GHashTable *compilations; /* by identity */
    GQueue stale;             /* of those; they are compiled once nothing else is due */

    /* What is to be read, in this order. */
    bool list_is_due;
    GQueue due_results;    /* of MappingSchema */
    GPtrArray *due_tables; /* the last goes first */
    bool horizon_is_due;

    Position *horizon;

    /* See declared.c. */
    unsigned declarations;  /* how many statements it has followed */
    GPtrArray *key_columns; /* a TableColumn, with no type, for each name that shapes a key */
    GPtrArray *unmapped;    /* Tables that are not in `tables`, the oldest first */
    Table *departed;        /* NULL, or the last that was dropped or renamed */

    GPtrArray *definitions;     /* the stored Pb__Definitions; once reviewed, only the retired */
    unsigned cascades_noted_at; /* a generation */
};

/* ---- table.c ---- */

/* Keeps the column's type under its name, for the shapes of keys. */
void table_remember(Table *table, const TableColumn *column);

/* Replaces the columns with the catalog's, which it then shares with `read`. */
void table_adopt(Table *table, const CatalogTable *read);

/* ---- schema.c ---- */

/* For a derived mapping, that of the one that it comes from. */
MappingSchema *schema_of_mapping(const Schema *schema, const Mapping *mapping);

/* One with nothing known, which the schema does not hold. */
Table *schema_build_table(const Schema *schema, const char *database, const char *name);
void table_free(Table *table);

/* Finds the table, or adds it with nothing known. */
Table *schema_add(Schema *schema, const char *database, const char *name);

/* Frees the table, which has nothing due, no children and no readers. */
void schema_remove(Schema *schema, Table *table);

/* Does nothing for a mapping without `keys_from`. */
void schema_mark_result_due(Schema *schema, const Mapping *mapping);

void schema_mark_results_due(Schema *schema);

/* Takes the array. */
void schema_set_foreign_keys(Schema *schema, Table *table, GPtrArray *keys);

/* ---- schema_refresh.c ---- */

/* Whether every key that the types in `before` could give is still spelled the same. */
bool result_keeps_keys(const Mapping *mapping, const GPtrArray *before, const GPtrArray *after);

/* ---- compilations.c ---- */

#define NOT_FOLLOWED SCHEMA_CHANGE("its SQL could not be followed for a while")

/* For a table that the mapping names, or with NULL for a mapping that has none. */
void compilations_add(Schema *schema, const Mapping *mapping, Table *table);
void compilations_remove(Schema *schema, Table *table);
void compilation_free(void *data);

/* Each makes stale those that depend on it. */
void compilations_note_table(Schema *schema, const Table *table);
void compilations_note_mapping(Schema *schema, const MappingSchema *known);
void compilations_note_view(Schema *schema, Table *view);

/* Has the mapping swept when its SQL is next compiled. The reason's text must last until then. */
void compilations_sweep_later(Schema *schema, const Mapping *mapping, SweepReason reason);

/* Makes due the tables that a GRANT may have made readable. */
void compilations_retry(Schema *schema, const MappingSchema *known);

/* Compiles the stale ones, unless something is due. That may make tables due. */
void compilations_run(Schema *schema, Batch *sweeps);

/* ---- declared.c ---- */

void declared_add_key_column(Schema *schema, const char *name);

/* For each change that DDL makes, before it is applied. */
void declared_follow(Schema *schema, const TableChange *change, Batch *sweeps);

/* Sweeps in the types that DDL declared for the table, and forgets them. */
void declared_end(Schema *schema, Table *table, Batch *sweeps);

/* At the horizon, for a table that has been read. */
void declared_confirm(Schema *schema, Table *table, Batch *sweeps);

/* ---- hidden.c ---- */

/* Makes due the tables whose foreign keys could not be read. */
void hidden_retry(Schema *schema);

/* With nothing due: sweeps each table that has an unseen cascade, if no hidden one leads to it. */
void hidden_catch_up(Schema *schema, Batch *sweeps);

/* ---- schema_sweep.c ---- */

#define SCHEMA_CHANGE(text) ((SweepReason){PB__SWEEP__CAUSE__SCHEMA_CHANGE, text})

/* With the TableColumns in `types` in place of the known ones, if it has a key's column.
 * `table` is NULL for a mapping that has none. */
void schema_sweep_as(const Schema *schema, const Table *table, const Mapping *mapping, size_t key,
                     const GPtrArray *types, SweepReason reason, Batch *sweeps);

/* Of one template, and of all. These use the types that are known. Where one is not, they mark the
 * table as missed. */
void schema_sweep_key(Schema *schema, Table *table, const Use *use, size_t key, SweepReason reason,
                      Batch *sweeps);
void schema_sweep_use(Schema *schema, Table *table, const Use *use, SweepReason reason,
                      Batch *sweeps);
void schema_sweep_table(Schema *schema, Table *table, SweepReason reason, Batch *sweeps);

/* Of a mapping that has no table, if the types of its keys are known. */
void schema_sweep_query(const Schema *schema, const Mapping *mapping, SweepReason reason,
                        Batch *sweeps);

/* ---- schema_store.c ---- */

void columns_unpack(Pb__Column **messages, size_t count, bool mariadb, GPtrArray *columns);

/* ---- schema_faults.c ---- */

/* A fault that has left keys of the mapping stale, or NULL. A column that a table has never had is
 * not one, since no key is spelled with it. The caller frees it. */
char *schema_find_backlog(const Schema *schema, const Mapping *mapping);
