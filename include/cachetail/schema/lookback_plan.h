/* Which tables the tail must look back at, because the binlog does not give their keys. */
#pragma once

#include "cachetail/schema/cascade.h"

typedef struct {
    bool logs_cascades;
    bool has_partial_images;
} LoggingHabits;

/* A column that the mapping's keys need and the root's row does not give, or NULL. */
const char *cascade_find_unknown(const Schema *schema, const Cascade *cascade,
                                 const Mapping *mapping);

/* A set of Tables: those, and all whose changes cascade to them. It leaves out a table if it, or
 * one of those, is of a kind that a look back could get wrong. */
GHashTable *lookback_plan(Schema *schema, LoggingHabits habits);

/* For a cascade that no snapshot is old enough for: how the sweep of template number `key` can tell
 * the rows that it has left alone. NULL unless each key names one row. It borrows its texts, and
 * goes to g_free(). */
Pb__RowCheck *cascade_plan_check(const Cascade *cascade, const Mapping *mapping, size_t key,
                                 const char *server);
