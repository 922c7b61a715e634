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

typedef enum {
    FIT_NONE,
    FIT_PREFIX, /* the row has more columns at its end, as hidden ones are */
    FIT_EXACT,
} RowFit;

RowFit binding_fit(const Table *table, const TableMap *map);

/* Takes the map. Valid until the schema's generation changes. */
Binding *binding_new(Schema *schema, Table *table, TableMap *map);
void binding_free(Binding *binding);

/* Adds the exact key of one template, if the row has one. False if it takes a sweep. `name` is the
 * mapping's, and `text` is scratch. */
static inline bool batch_add_rendered(Batch *batch, GQuark name, const Mapping *mapping, size_t key,
                                      const TableMatch *table, const Value *values, GString *text)
{
    size_t len = 0;
    text->len = 0;
    Rendered rendered = mapping_render(mapping, key, table, values, text, &len);
    if (rendered != RENDERED_KEY || text->len > RECORD_KEY_LIMIT)
        return rendered == RENDERED_NONE;
    batch_add_key(batch, name, bytes_of(text->str, len),
                  mapping->field != NULL ? bytes_of(text->str + len, text->len - len) : NO_FIELD);
    return true;
}
