/* Reads the values of a few keys of a family. */
#pragma once

#include "cachetail/ops/cache_reader.h"
#include "cachetail/ops/subject.h"

/* Gives the subject its specimens and its parts. `type` is that of its keys, or NULL to ask. There
 * are no specimens unless they are strings, hashes or tag sets. The keys that tag sets name go into
 * `members`. */
bool specimens_read(Subject *subject, const char *type, CacheReader *cache, KeySet *members,
                    GError **error);
