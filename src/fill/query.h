/* One round of loads: writes the statements, and hands their rows to the keys that they belong to.
 */
#pragma once

#include "cachetail/fill/loader.h"
#include "plan.h"

typedef struct Query Query;

Query *query_new(void);
void query_free(Query *query);

void query_screen(Query *query, const Plan *plan, Load *loads, size_t count);

/* For a key that is LOAD_FOREIGN: whether rows could have it, but in more than one way. */
bool query_is_ambiguous(Query *query, const Plan *plan, Bytes key);

/* Counts in *deferred the loads that there was no room for. */
bool query_run(Query *query, const Plan *plan, Sql *sql, int64_t deadline, Load *loads,
               size_t count, size_t *deferred, GError **error);

/* Appends "SELECT inputs, fields FROM shard WHERE", or for a `load` one that only shows how rows
 * spell their keys. */
void query_append_select(GString *out, const Plan *plan, const Shard *shard);

/* Appends "USE database;", for the names that the user's SQL leaves bare. */
void query_append_use(GString *out, const char *database);

/* Where bare names lead nowhere, for a key that several databases share. */
#define NO_DATABASE "information_schema"
