/* The `spare` globs that hold for some keys, of all the mappings. */
#pragma once

#include "cachetail/mapping/mapping.h"

/* For the keys of a shape of the mapping that is named `own`. The globs lie in the mappings. */
GPtrArray *spares_gather(const Pb__Shape *keys, const char *own, const GPtrArray *mappings);

/* Whether the key matches one of them, or is cachetail's own. */
bool spares_hold(const GPtrArray *spares, Bytes key);
