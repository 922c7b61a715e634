/* A Loader from the inside, for what walks whole tables. */
#pragma once

#include "cachetail/value/loader.h"
#include "plan.h"

/* NULL if it cannot connect. */
Server *loader_connect(Loader *loader, GError **error);
void loader_disconnect(Loader *loader);

/* Connects if need be, and gives the mapping's plan, which lasts until the next call. */
const Plan *loader_plan(Loader *loader, const Mapping *mapping, GError **error);

/* After loader_plan(). */
Sql *loader_sql(Loader *loader);

/* After a statement failed: starts afresh next time, adds the mapping to the error, and is false.
 */
bool loader_fail(Loader *loader, const Mapping *mapping, GError **error);
