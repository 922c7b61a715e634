/* Tables as the server defines them now. */
#pragma once

#include "cachetail/binlog/definition.h"
#include "cachetail/mysql/server.h"

/* Every table that the user may see, views aside: an array that owns its TableName pointers. */
GPtrArray *catalog_list(Server *server, GError **error);

/* The same, but it may leave out those whose two names do not start so, which is quicker. */
GPtrArray *catalog_list_starting(Server *server, const char *database, const char *table,
                                 GError **error);

/* Shows every DDL statement that the binlog held before the call, and none that it does not hold
 * after it. A table that is missing or may not be read is no error. */
CatalogTable *catalog_read(Server *server, const char *database, const char *table, GError **error);

/* How many tables this process has read so far, on any thread. */
uint64_t catalog_count_reads(void);
