/* Reads from MySQL the values that a mapping's keys are made of, for `check` and `explain`. */
#pragma once

#include "cachetail/mysql/sql.h"
#include "cachetail/schema/schema_fetch.h"

/* "SELECT ... FROM table", with a field for each of the mapping's inputs. */
GString *row_query_select(const Mapping *mapping, const Table *table);

/* Sets a value for each input, from a result of that statement, which they then point into. */
void row_query_read(const Mapping *mapping, const SqlResult *rows, size_t row, Value *values);

/* Whether a row with these values meets the mapping's `when`. */
bool row_query_meets_when(const Mapping *mapping, const Table *table, const Value *values);

/* Runs the mapping's `keys_from` for a row, and visits `values` with each of the first `most` rows
 * of the result in them. */
bool row_query_follow_lookup(Sql *sql, const Table *table, const Mapping *mapping, Value *values,
                             unsigned most, void (*visit)(const Value *values, void *data),
                             void *data, GError **error);
