/* The rows whose keys a `keys_from` has yet to give. */
#pragma once

#include "binding.h"
#include "cachetail/base/key_set.h"
#include "cachetail/source/lookup_run.h"

/* Some rows of one table, for one mapping. It borrows nothing from the rows or the schema. */
typedef struct RowLookup RowLookup;

void row_lookup_free(void *data);
size_t row_lookup_count(const RowLookup *lookup);

/* Rows of a RowLookup that one statement stands for. */
typedef struct {
    size_t first, count;
} RowRange;

/* Replaces `text` with the statement for the next rows, and sets range->count. */
LookupQuery row_lookup_query(const RowLookup *lookup, RowRange *range, GString *text);

/* Adds the keys that the statement found. */
void row_lookup_add_keys(RowLookup *lookup, RowRange range, const LookupRows *found, Batch *batch);

/* After a statement gave too much. False if it cannot be for fewer rows. */
bool row_lookup_narrow(RowLookup *lookup, RowRange range);

/* Adds sweeps of all the keys that the rows could have found. Returns the first row after them that
 * those do not cover. */
size_t row_lookup_give_up(const RowLookup *lookup, RowRange range, Batch *batch);

/* How much work and memory some lookups take. */
typedef struct {
    size_t statements, bytes;
} LookupLoad;

typedef struct {
    GPtrArray *all; /* of RowLookup */
    LookupLoad load;

    /* Private. */
    KeySet identities; /* of each in `all` */
    GString *scratch;
} LookupSet;

LookupSet *lookup_set_new(void);
void lookup_set_free(LookupSet *set);

/* Empties it, and gives what `all` was. */
GPtrArray *lookup_set_take(LookupSet *set);

/* Moves the rows of one such array into another. */
void row_lookups_absorb(GPtrArray *lookups, GPtrArray *others);

/* False if the row lacks a value that the statement needs. */
bool lookup_set_add(LookupSet *set, const Route *route, const Value *values);
