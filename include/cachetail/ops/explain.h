/* What `cachetail explain` finds out. It writes nothing. docs/monitoring.md describes the objects.
 * What a server does not answer is null, with the reason among the object's `errors`. */
#pragma once

#include "cachetail/base/bytes.h"
#include "cachetail/config/config.h"

#include <jansson.h>

/* Which mappings own the key, or the nearest miss; what Redis holds; its dead letters; and its
 * latest invalidations. */
json_t *explain_key(const Config *config, Bytes key);

/* The keys of the rows of `table` that meet `conditions`, each "COLUMN=VALUE". NULL, with an
 * ERROR_CONFIG, if they are malformed or name no mapped table or no column. */
json_t *explain_row(const Config *config, const char *table, char *const *conditions,
                    GError **error);

/* An array: the mapping if it has a table, and then those that were derived from its SQL. NULL,
 * with an ERROR_CONFIG, if it cannot be applied. */
json_t *explain_mapping(const Config *config, const char *name, GError **error);
