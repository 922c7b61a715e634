/* What each table id of the stream stands for. Servers reuse ids, so every table map is compared
 * with the last one of its id. */
#pragma once

#include "binding.h"

typedef struct TableIds TableIds;

TableIds *table_ids_new(void);
void table_ids_free(TableIds *ids);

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

/* Sets *binding for BOUND. */
BindResult table_ids_bind(TableIds *ids, uint64_t id, Schema *schema, bool mariadb,
                          Binding **binding);
