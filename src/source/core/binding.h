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

typedef struct {
    const ColumnTest *test;
    RouteInput input;
} RouteTest;

/* One way in which a row makes keys of one mapping stale. */
typedef struct {
    Schema *schema;
    Table *table; /* the mapped one */
    const Use *use;
    GQuark mapping_name;
    const Cascade *cascade;   /* NULL if the row is the mapped table's own */
    bool typed;               /* see schema_key_columns() */
    bool takes_old_rows_only; /* see derived.h */
    GArray *triggers;         /* of int; an UPDATE counts if it changes one of them, or if NULL */
    GArray *tests;    /* of RouteTest, or NULL; it also counts if it may change one's answer */
    GString *scratch; /* for those */
    char *reason;     /* for a sweep */
    Pb__Sweep__Cause cause;
    bool is_skipped;     /* for the event in hand, whose keys a look back gives */
    GString *last_swept; /* spares rows that are alike from building the same sweep */
    /* These have an element for each of the mapping's inputs. */
    const Column **row_columns;
    const Column **key_columns;
    RouteInput inputs[];
} Route;

/* For rows that come from elsewhere than an event. Its inputs have no `wire`. */
Route *route_new_unlogged(Schema *schema, Table *table, const Use *use);
void route_free(void *route);

typedef struct {
    Table *table;
    RouteInput *columns; /* for each of the table's */
    TableMap *map;
    RowLayout *layout;
    Cell *before;
    Cell *after;
    GArray *generated; /* of int */
    GArray *ordinary;  /* of int: the other columns of a system-versioned table; otherwise NULL */
    GPtrArray *cascades;
    GPtrArray *routes; /* first the table's own, one for each of its uses */
} Binding;

/* `column` must be one of the table's. */
const RouteInput *binding_find_column(const Binding *binding, const TableColumn *column);

/* As row_reader_next(), into `before` and `after`. */
static inline bool binding_read_row(Binding *binding, RowReader *reader)
{
    if (!row_reader_next(reader, binding->before, binding->after))
        return false;
    /* An image may leave out a generated column although what it follows from has changed. */
    for (unsigned i = 0; i < binding->generated->len; i++) {
        Cell *cell = &binding->after[g_array_index(binding->generated, int, i)];
        if (cell->state == CELL_ABSENT)
            cell->state = CELL_PARTIAL;
    }
    return true;
}

static inline Value binding_spell(const Binding *binding, const RouteInput *input,
                                  const Cell *cells, GString *scratch)
{
    if (input->wire < 0)
        return (Value){.state = VALUE_UNKNOWN};
    return value_spell(&cells[input->wire], &binding->map->columns[input->wire], input->column,
                       scratch);
}

bool route_tests_may_change(const Binding *binding, const Route *route);

/* Whether the UPDATE of the row that was read last counts for the route. */
static inline bool route_is_triggered(const Binding *binding, const Route *route)
{
    for (unsigned i = 0; route->triggers != NULL && i < route->triggers->len; i++) {
        int wire = g_array_index(route->triggers, int, i);
        if (cell_changed(&binding->before[wire], &binding->after[wire]))
            return true;
    }
    return route->triggers == NULL ||
           (route->tests != NULL && route_tests_may_change(binding, route));
}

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
