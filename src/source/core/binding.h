/* A table map joined with the schema: where in its rows each mapping finds its inputs. All the
 * looking up is done here, once, so that a row costs none. */
#pragma once

#include "cachetail/schema/cascade.h"

typedef struct {
    int wire; /* the column of the row that has the value, or -1 if it is unknown */
    const Column *column;
    Becomes becomes;
    bool from_result; /* in a key, `keys_from` gives the value */
} RouteInput;

/* One way in which a row makes keys of one mapping stale. */
typedef struct {
    Schema *schema;
    Table *table; /* the mapped one */
    const Use *use;
    GQuark mapping_name;
    const Cascade *cascade; /* NULL if the row is the mapped table's own */
    bool typed;             /* see schema_key_columns() */
    GArray *triggers;       /* of int; an UPDATE counts if it changes one of them, or if NULL */
    char *reason;           /* for a sweep */
    Pb__Sweep__Cause cause;
    GString *last_swept; /* spares rows that are alike from building the same sweep */
    /* These have an element for each of the mapping's inputs. */
    const Column **row_columns;
    const Column **key_columns;
    RouteInput inputs[];
} Route;

typedef struct {
    TableMap *map;
    RowLayout *layout;
    Cell *before;
    Cell *after;
    GArray *generated; /* of int */
    GArray *ordinary;  /* of int: the other columns of a system-versioned table; otherwise NULL */
    GPtrArray *cascades;
    GPtrArray *routes;
} Binding;

/* What each table id of the stream stands for. Servers reuse ids, so every table map is compared
 * with the last one of its id. */
typedef struct {
    GHashTable *entries;
    struct TableIdEntry *latest;
    size_t bytes; /* of all that was made since it was last emptied */
} TableIds;

void table_ids_init(TableIds *ids);
void table_ids_clear(TableIds *ids);
void table_ids_forget(TableIds *ids);

/* Call between transactions. It forgets all if there are many. */
void table_ids_trim(TableIds *ids);

void table_ids_note(TableIds *ids, const TableMapEvent *map);

typedef enum {
    BOUND_IGNORED, /* no mapping cares for the table */
    BOUND,
    BOUND_UNKNOWN,    /* the id has had no table map */
    BOUND_UNREADABLE, /* its table map is corrupt, or of a kind that is not known */
    BOUND_DUE,        /* answer the schema's queries, and ask again */
} BindResult;

/* Sets *binding for BOUND. It is valid until the next call. */
BindResult table_ids_bind(TableIds *ids, uint64_t id, Schema *schema, bool mariadb,
                          Binding **binding);
