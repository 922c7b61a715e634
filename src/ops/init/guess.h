/* Mappings from primary and unique keys, for when the cache has nothing to learn from. */
#pragma once

#include "cachetail/mysql/server.h"

/* Appends `mappings` for the TableNames `chosen`, which are among `all`. Fails if there is none. */
bool guess_mappings(GString *out, Server *source, const GPtrArray *chosen, const GPtrArray *all,
                    GError **error);
