/* A mapping's `keys_from`, for one row. It borrows nothing from the row or the schema. */
#pragma once

#include "binding.h"
#include "cachetail/source/lookup_run.h"

typedef struct RowLookup RowLookup;

/* NULL if the row lacks a value that the statement or the keys need. */
RowLookup *row_lookup_new(const Route *route, const Value *values);
void row_lookup_free(void *data);

/* A set that owns its lookups, and holds equal ones once. */
GHashTable *row_lookups_new(void);

/* Copies the row's values, with those that the result would give as unknown. */
void row_lookup_mask(const Route *route, const Value *values, Value *masked);

LookupQuery row_lookup_query(const RowLookup *lookup);

/* Adds the keys that the statement found. */
void row_lookup_add_keys(const RowLookup *lookup, const LookupRows *rows, Batch *batch);

/* Adds sweeps of all the keys that it could have found. */
void row_lookup_give_up(const RowLookup *lookup, Batch *batch);
