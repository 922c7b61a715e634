/* Whether the service will see the changes to a mapping's rows. A first start, and a mapping that
 * is added, begin at the present, so a key that is written before then could stay stale. */
#pragma once

#include "cachetail/config/config.h"
#include "cachetail/mapping/mapping.h"

/* Sees to it that the service takes up every change to the mapping from now on: if it has never
 * run, by beginning its journal. Fails if it is running without the mapping. */
bool ensure_mapping_followed(const Config *config, const Mapping *mapping, GError **error);
