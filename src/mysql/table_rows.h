/* Rows of information_schema about several tables of one database. */
#pragma once

#include "cachetail/mysql/catalog.h"

/* Below this many, a query for each table is cheaper than one that has to search the database. */
#define MANY_TABLES 8

typedef struct {
    const char *fields;
    const char *view;
    const char *subject; /* TABLE, if it has TABLE_CATALOG and TABLE_SCHEMA */
    const char *rest;    /* what follows the WHERE's conditions on names */
    /* `table` is an index of the names. NULL comes as "". */
    void (*visit)(size_t table, const char *const *fields, void *data);
    void *data;
} TableRowsQuery;

bool table_rows_visit(Server *server, CatalogGroup group, const TableRowsQuery *query,
                      GError **error);
