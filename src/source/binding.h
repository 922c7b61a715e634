/* A table map joined with the schema: where in its rows each mapping finds its inputs. All the
 * looking up is done here, once, so that a row costs none. */
#pragma once

#include "cachetail/source/cascade.h"

typedef struct {
    int wire; /* the column of the row that has the value, or -1 if it is unknown */
    const Column *column;
    Becomes becomes;
    bool from_result; /* in a key, `keys_from` gives the value */
} Source;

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
    GString *last_swept;    /* spares rows that are alike from building the same sweep */
    /* These have an element for each of the mapping's inputs. */
    const Column **row_columns;
    const Column **key_columns;
    Source sources[];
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

typedef enum {
    FIT_NONE,
    FIT_PREFIX, /* the row has more columns at its end, as hidden ones are */
    FIT_EXACT,
} Fit;

Fit binding_fit(const Table *table, const TableMap *map);

/* Takes the map. Valid until the schema's generation changes. */
Binding *binding_new(Schema *schema, Table *table, TableMap *map);
void binding_free(Binding *binding);
