/* Whether the service will see the changes to a mapping's rows. A first start, and a mapping that
 * is added, begin at the present, so a key that is written before then could stay stale. */
#pragma once

#include "cachetail/config/config.h"
#include "cachetail/mapping/mapping.h"

/* Fails unless `cachetail run` has started with the mapping. It need not be running now. */
bool coverage_check(const Config *config, const Mapping *mapping, GError **error);
