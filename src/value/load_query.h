/* One round of loads: writes the statements, and hands their rows to the keys that they belong to.
 */
#pragma once

#include "cachetail/value/loader.h"
#include "plan.h"

typedef struct LoadQuery LoadQuery;

LoadQuery *load_query_new(void);
void load_query_free(LoadQuery *query);

void load_query_validate(LoadQuery *query, const Plan *plan, Load *loads, size_t count);

/* Defers the loads that there is no room for, and sets *room to how many like them would fit. */
bool load_query_run(LoadQuery *query, const Plan *plan, Sql *sql, int64_t deadline, Load *loads,
                    size_t count, size_t *room, GError **error);

/* Appends "SELECT inputs, fields FROM shard WHERE", or for a `load` one that only shows how rows
 * spell their keys. */
void load_query_append_select(GString *out, const Plan *plan, const PlanTable *shard);

/* Appends "USE database;", for the names that the user's SQL leaves bare. */
void load_query_append_use(GString *out, const char *database);
