/* The mapped tables, those that the mappings' SQL reads, and those whose changes cascade to either,
 * at the tail's position in the binlog. It does no I/O: what it needs from the server it asks for
 * as a SchemaQuery.
 *
 * The server's catalog shows the present, which may be many DDL statements ahead. So the order of
 * columns is followed through the statements themselves, and whatever has to be read from the
 * server is doubted until the tail has reached the end that the binlog had at the time: the
 * horizon. DDL that alters something doubted shows that it may have been misread, and sweeps.
 *
 * Functions that take `sweeps` add to it the sweeps that they find to be needed. */
#pragma once

#include "cachetail/binlog/position.h"
#include "cachetail/binlog/statement.h"
#include "cachetail/config/config.h"
#include "cachetail/journal/batch.h"
#include "cachetail/query/compile.h"
#include "cachetail/schema/table.h"

typedef struct Schema Schema;

Schema *schema_new(const Config *config, bool folds_names);
void schema_free(Schema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Schema, schema_free)

bool schema_folds_names(const Schema *schema);

/* Never 0. It changes with what is known of a table, and when a pointer may have become invalid. */
unsigned schema_generation(const Schema *schema);

/* It changes with the generation, and with all else that is stored. */
unsigned schema_stored_version(const Schema *schema);

/* NULL unless it is tracked. */
Table *schema_find(const Schema *schema, const char *database, const char *name);

/* Finds the table, or adds it as due if a mapping names it. Otherwise NULL. */
Table *schema_track(Schema *schema, const char *database, const char *name);

/* The caller frees the list, but not the Tables. */
GList *schema_tables(const Schema *schema);

typedef struct {
    Table *table;
    const ForeignKey *key;
} ChildTable;

/* The foreign keys by which a change to `parent` changes other rows: a GArray of ChildTable, or
 * NULL. */
const GArray *schema_children(Schema *schema, const Table *parent);

/* The table, and all that a change to it can cascade to. The caller frees the array. */
GPtrArray *schema_descendants(Schema *schema, Table *table);

/* The TableColumns of the mapping's inputs that no row of a table gives, or NULL: the result of its
 * `keys_from`, or the parts of its key if it has no table. */
const GPtrArray *schema_result(const Schema *schema, const Mapping *mapping);

/* The types that shape the mapping's keys, one for each input. False if one is not known: no key
 * can then be proved to be the mapping's. `table` is NULL if the mapping has none. */
bool schema_key_columns(const Schema *schema, const Table *table, const Mapping *mapping,
                        const Column **columns);

/* Whether the mapping cannot find its keys without this value of the row. */
bool schema_needs_input(const Schema *schema, const Mapping *mapping, size_t input);

/* Notes that rows changed while a mapping could not be applied. The next checkpoint stores that. */
void schema_mark_missed(Schema *schema, Table *table);

/* Call for each UPDATE or DELETE, of any table, whose cascades would not be logged. It may reach a
 * mapped table through one whose foreign keys cannot be read. That table's mappings then have a
 * backlog, and are swept once the keys can be read. Cheap until the generation changes. */
void schema_note_cascading_rows(Schema *schema);

/* ---- SQL that is compiled ---- */

typedef enum {
    SQL_QUERY,
    SQL_LOAD,
    SQL_WHERE,
    SQL_KEYS_FROM,
} SqlSetting;

const char *sql_setting_name(SqlSetting setting);

typedef struct {
    Pb__Sweep__Cause cause;
    const char *text;
} SweepReason;

/* One statement of a mapping, for those of its tables to which it means the same. */
typedef struct {
    const Mapping *mapping;
    SqlSetting setting;
    char *identity;
    char *database; /* of its bare names, or NULL */
    char *table;    /* the first of `tables`, and how that matched; NULL if the mapping has none */
    TableMatch match;
    GPtrArray *tables;
    GPtrArray *reads;        /* the Tables that it names */
    CompiledQuery *compiled; /* the last that could be, or NULL */
    char *fault;             /* why it cannot be compiled now, or NULL */
    bool has_backlog;        /* keys may be going stale meanwhile */
    bool is_stale;
    SweepReason sweep_reason; /* if it has a text, it sweeps when it is next compiled */
} Compilation;

/* The mapping's Compilations. They are up to date while nothing is due. */
const GPtrArray *schema_compilations(const Schema *schema, const Mapping *mapping);

/* ---- Sweeps ---- */

/* Adds the sweep that mapping_sweep() gives for one key template, or that of all the template's
 * keys if the values are too long for a record. */
void sweep_template(Batch *sweeps, const Mapping *mapping, size_t key, const TableMatch *table,
                    const Value *values, const Column *const *columns, SweepReason reason);
void sweep_template_checked(Batch *sweeps, const Mapping *mapping, size_t key,
                            const TableMatch *table, const Value *values,
                            const Column *const *columns, SweepReason reason, Pb__RowCheck *check);

/* Of the table, and of all that a change to it can cascade to. */
void schema_sweep_descendants(Schema *schema, Table *table, SweepReason reason, Batch *sweeps);

void schema_sweep_all(const Schema *schema, SweepReason reason, Batch *sweeps);

/* Compares the mappings with those that were unpacked, and sweeps what has come back or was edited.
 * Call it once after schema_unpack(), with nothing due, and before schema_pack(). `unfollowed`,
 * unless NULL, gets the sweeps of all that the last run did not follow, new mappings too. */
void schema_review_mappings(Schema *schema, Batch *sweeps, Batch *unfollowed);

/* ---- DDL ---- */

void schema_apply(Schema *schema, const TableChange *change, Batch *sweeps);

/* For DDL that may have defined or dropped a view of that name, in any database. */
void schema_redefine_view(Schema *schema, const char *name);

/* For when anything may have happened: sweeps every table, and makes it due. */
void schema_distrust(Schema *schema, SweepReason reason, Batch *sweeps);

/* ---- What has to be read from the server ---- */

void schema_mark_due(Schema *schema, Table *table, unsigned due);
void schema_mark_all_due(Schema *schema, unsigned due);

/* Makes due the list of tables. Those in it that are new, and all results, become due in turn. */
void schema_discover(Schema *schema);

/* Makes due the tables whose rows were missed, since a GRANT or a new table may have fixed that. */
void schema_retry(Schema *schema);

typedef enum {
    SCHEMA_LIST_TABLES,
    SCHEMA_READ_RESULT, /* the columns that a `keys_from` returns */
    SCHEMA_READ_TABLES, /* of one database */
    SCHEMA_READ_END,    /* of the binlog */
} SchemaQueryKind;

typedef struct {
    SchemaQueryKind kind;
    const Mapping *mapping; /* READ_RESULT */
    /* READ_TABLES; and for READ_RESULT, those in whose databases to try it. The list lasts until
     * the answer. */
    const Table *const *tables;
    size_t table_count;
} SchemaQuery;

/* Only the query's own members are set. */
typedef struct {
    GPtrArray *names;  /* LIST_TABLES: from table_names_new() */
    GPtrArray *tables; /* READ_TABLES: from catalog_tables_new(), in the same order */
    Position *end;     /* READ_END */
    GPtrArray *result; /* READ_RESULT: from columns_new(); or NULL, and then: */
    char *refusal;     /* what the server said */
    bool met_lock;
} SchemaAnswer;

/* False if nothing is due. A query that is not answered is given again. */
bool schema_next_query(const Schema *schema, SchemaQuery *query);

/* Answers the query that schema_next_query() gives now, and takes what the answer holds. */
void schema_answer(Schema *schema, SchemaAnswer *answer, Batch *sweeps);

/* NULL if nothing is doubted. */
const Position *schema_horizon(const Schema *schema);

/* Call once the tail has reached the horizon, with nothing due. */
void schema_confirm(Schema *schema, Batch *sweeps);

/* ---- Faults ---- */

/* Why the mapping cannot be applied to the table in full, or NULL. The caller frees it. */
char *schema_find_fault(const Schema *schema, const Table *table, const Mapping *mapping);

/* Why the tables that its SQL reads are not all followed, or NULL. */
const char *schema_find_sql_fault(const Schema *schema, const Mapping *mapping);

/* Any one of its faults, in UTF-8, or NULL. The caller frees it. */
char *schema_find_mapping_fault(const Schema *schema, const Mapping *mapping);

typedef void (*FaultVisitor)(const Mapping *mapping, const char *fault, void *data);
void schema_each_table_fault(const Schema *schema, const Table *table, FaultVisitor visit,
                             void *data);

/* Those of every table and of all SQL, and each pattern that matches no table. */
void schema_each_fault(const Schema *schema, FaultVisitor visit, void *data);

/* ---- Storage, as a pb.Catalog ---- */

/* Nothing may be due. Adds to the set `broken` each Mapping that is stored with a fault. */
GBytes *schema_pack(const Schema *schema, bool mariadb, GHashTable *broken);

/* Into an empty schema. False if the bytes are malformed; it then has some of the tables. The SQL
 * is compiled against the stored tables, so that what differs in any that is read later is seen. */
bool schema_unpack(Schema *schema, GBytes *packed, Batch *sweeps);

/* The part of a packed schema that follows its tables: a pb.Catalog too. */
Bytes schema_skip_tables(GBytes *packed);
