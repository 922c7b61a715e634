/* The indexes of tables. */
#pragma once

#include "cachetail/mysql/catalog.h"

typedef struct {
    bool is_primary;
    bool is_unique;
    bool is_ordered;    /* reading it from either end is cheap */
    GPtrArray *columns; /* of names; "" for an expression */
} TableIndex;

/* For each table, an array of its TableIndex pointers: the primary key, then the other unique ones,
 * then the rest. It is empty for a table that is not there. Each array owns what it holds. */
GPtrArray *indexes_read(Server *server, CatalogGroup group, GError **error);
