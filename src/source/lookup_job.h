/* One run of a mapping's `keys_from`, for one row. It borrows nothing from the row or the schema.
 */
#pragma once

#include "binding.h"

typedef struct LookupJob LookupJob;

/* NULL if the row lacks a value that the statement or the keys need. */
LookupJob *lookup_job_new(const Route *route, const Value *values);

/* A set that owns its jobs, and holds equal ones once. */
GHashTable *lookup_jobs_new(void);

/* Copies the row's values, with those that the result would give as unknown. */
void lookup_job_mask(const Route *route, const Value *values, Value *masked);

/* Adds the keys that the statement finds. */
bool lookup_job_run(const LookupJob *job, Sql *sql, Batch *batch, GError **error);

/* Adds sweeps of all the keys that it could have found. */
void lookup_job_give_up(const LookupJob *job, Batch *batch);
