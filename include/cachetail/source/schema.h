/* The mapped tables, and those whose changes cascade to them, at the tail's place in the binlog.
 *
 * The server's catalog shows the present, which may be many DDL statements ahead. So the order of
 * columns is followed through the statements themselves, and whatever has to be read from the
 * server is doubted until the tail has reached the end that the binlog had at the time: the
 * horizon. DDL that alters something doubted shows that it may have been misread, and sweeps.
 *
 * Functions that take `sweeps` add to it the sweeps that they find to be needed. */
#pragma once

#include "cachetail/binlog/statement.h"
#include "cachetail/journal/batch.h"
#include "cachetail/source/table.h"

typedef struct {
    const Config *config;
    bool folds_names;
    MappingIndex *mappings;
    GHashTable *tables;      /* of Table */
    GHashTable *feeders;     /* a Mapping to a GPtrArray of the Tables that it matches */
    GHashTable *unsettled;   /* the Tables that schema_confirm() has to look at */
    GHashTable *results;     /* a mapping's name to the Slots of its `keys_from` result */
    GHashTable *failures;    /* and to why the server refused that statement */
    GHashTable *children;    /* see schema_children(); NULL until it is needed */
    GPtrArray *due;          /* the tables with something due */
    GHashTable *results_due; /* the Mappings whose `keys_from` is to be tried */
    GHashTable *locked;      /* and those where that met a lock */
    bool logs_faults;        /* of each table that is read */
    Position *horizon;       /* NULL if nothing is doubted */
    unsigned
        generation; /* changes with what is stored, and when a pointer may have become invalid */
} Schema;

Schema *schema_new(const Config *config, bool folds_names);
void schema_free(Schema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Schema, schema_free)

Table *schema_find(const Schema *schema, const char *database, const char *name);

/* Finds the table, or adds it with nothing known. */
Table *schema_add(Schema *schema, const char *database, const char *name);

/* Finds the table, or adds it as due if a mapping names it. Otherwise NULL. */
Table *schema_track(Schema *schema, const char *database, const char *name);

/* Frees the table, which has nothing due and no children. */
void schema_remove(Schema *schema, Table *table);

/* The tracked tables that the mapping matches. */
const GPtrArray *schema_feeders(const Schema *schema, const Mapping *mapping);

void schema_mark_due(Schema *schema, Table *table, unsigned due);

/* Notes that rows changed while a mapping could not be applied. The next checkpoint stores that. */
void schema_mark_missed(Schema *schema, Table *table);

/* Takes the array. */
void schema_set_foreign_keys(Schema *schema, Table *table, GPtrArray *keys);

typedef struct {
    Table *table;
    const ForeignKey *key;
} Child;

/* The foreign keys by which a change to `parent` changes other rows: a GArray of Child, or NULL. */
const GArray *schema_children(Schema *schema, const Table *parent);

/* ---- The results of `keys_from` (results.c) ---- */

/* The Slots of the mapping's result, or NULL. */
const GPtrArray *schema_result(const Schema *schema, const Mapping *mapping);

void schema_mark_results_due(Schema *schema);

/* ---- Sweeps (schema_sweep.c) ---- */

/* The types that shape the mapping's keys, one for each input. False if one is not known: no key
 * can then be proved to be the mapping's. */
bool schema_key_columns(const Schema *schema, const Table *table, const Mapping *mapping,
                        const Column **columns);

void schema_sweep_use(Schema *schema, Table *table, const Use *use, const char *reason,
                      Batch *sweeps);
void schema_sweep_table(Schema *schema, Table *table, const char *reason, Batch *sweeps);
void schema_sweep_all(const Schema *schema, const char *reason, Batch *sweeps);

/* ---- DDL (alter.c). No I/O: what must be read becomes due. ---- */

void schema_apply(Schema *schema, const TableChange *change, Batch *sweeps);

/* For when anything may have happened: sweeps all, and makes all due. */
void schema_distrust(Schema *schema, const char *reason, Batch *sweeps);

/* ---- Reading the server (schema_read.c) ---- */

/* Makes due the mapped tables that are not tracked yet, and sets the horizon. */
bool schema_discover(Schema *schema, Server *server, GError **error);

/* Makes due the tables whose rows were missed, since a GRANT or a new table may have mended it. */
void schema_retry(Schema *schema);

/* Reads some of what is due: call it while schema_is_due(), also after an error. */
bool schema_refresh(Schema *schema, Server *server, Batch *sweeps, GError **error);

static inline bool schema_is_due(const Schema *schema)
{
    return schema->due->len > 0 || g_hash_table_size(schema->results_due) > 0;
}

/* Call once the tail has reached the horizon, with nothing due. */
void schema_confirm(Schema *schema, Batch *sweeps);

/* ---- Faults (schema_faults.c) ---- */

/* Why the mapping cannot be applied to the table in full, or NULL. The caller frees it. */
char *schema_find_fault(const Schema *schema, const Table *table, const Mapping *mapping);

/* Visits, or logs, them all, and each mapping that has no table. */
typedef void (*FaultVisitor)(const Mapping *mapping, const char *fault, void *data);
void schema_each_fault(const Schema *schema, FaultVisitor visit, void *data);
void schema_log_faults(const Schema *schema);
void schema_log_table_faults(const Schema *schema, const Table *table);

/* Visits the faults that have left keys stale. A column that a table has never had is not one of
 * them, since no key is spelled with it. */
void schema_each_backlog(const Schema *schema, FaultVisitor visit, void *data);

/* ---- Storage (schema_store.c) ---- */

GBytes *schema_pack(const Schema *schema, bool mariadb);

/* Into an empty schema. False if the bytes are malformed; it then has some of the tables. */
bool schema_unpack(Schema *schema, GBytes *packed);

/* The part of a packed schema that follows its tables: a pb.Catalog too. */
Bytes schema_skip_tables(GBytes *packed);
