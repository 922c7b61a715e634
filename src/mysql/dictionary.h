/* MySQL 8 and later answer information_schema from a dictionary, without opening the tables. That
 * takes a tenth of the time of SHOW CREATE TABLE, and leaves the server's table cache alone. */
#pragma once

#include "cachetail/mysql/catalog.h"

/* Sets `plain` for the tables that need no SHOW CREATE TABLE before their columns are read: they
 * are InnoDB, all their columns may be seen, and no DDL on them was under way. A server without a
 * dictionary has none, and a query that fails shows none. */
void dictionary_find_plain(Server *server, CatalogGroup group, bool *plain);

/* Call once the columns are in `tables`. Clears `plain` for those that need a SHOW CREATE TABLE
 * after all, such as for their cascades, and completes the others. */
void dictionary_complete(Server *server, CatalogGroup group, CatalogTable *const *tables,
                         bool *plain);
