/* A mapping's `keys_from`. Beside columns, it may hold {@database}, {@table} and {@N}: as a value,
 * or as all or part of a table's name. So each table of the pattern has a statement of its own. */
#pragma once

#include "cachetail/mapping/mapping.h"

/* Building. */
bool mapping_set_keys_from(Mapping *mapping, const char *select, GError **error);

/* The one for a table, which the caller frees. It fails only if the names make it too long. */
UserStatement *mapping_keys_from(const Mapping *mapping, const TableMatch *table, GError **error);
