/* Tables as the server defines them now. */
#pragma once

#include "cachetail/binlog/definition.h"
#include "cachetail/mysql/server.h"

/* Every table that the user may see, views aside: an array that owns its TableName pointers. */
GPtrArray *catalog_list(Server *server, GError **error);

/* The same, but it may leave out those whose two names do not start so, which is quicker. */
GPtrArray *catalog_list_starting(Server *server, const char *database, const char *table,
                                 GError **error);

/* Different tables of one database, no more than MOST_GROUPED_TABLES. */
typedef struct {
    const char *database;
    const char *const *names;
    size_t count;
} CatalogGroup;

/* Shows every DDL statement that the binlog held before the call, and none that it does not hold
 * after it. A table that is missing or may not be read is no error. */
CatalogTable *catalog_read(Server *server, const char *database, const char *table, GError **error);

/* The same for each of a group, in an array from catalog_tables_new(). With more than one, it may
 * undo sql_allow_pipelines(). */
GPtrArray *catalog_read_group(Server *server, CatalogGroup group, GError **error);

/* How many tables this process has read so far, on any thread. */
uint64_t catalog_count_reads(void);
