/* A `keys_from` as SQL, for one row or for many at once. */
#pragma once

#include "cachetail/binlog/value.h"
#include "cachetail/sql/user_statement.h"

/* Whether, for many rows, one statement can give what it gives for each: it only joins and filters,
 * and each placeholder is in a `column = {placeholder}` that the WHERE requires. */
bool lookup_is_batchable(const UserStatement *lookup);

/* Rows of a mapping's inputs. */
typedef struct {
    const Column *const *columns;
    size_t width;
    const Value *values; /* row after row */
    size_t count;
} LookupInputs;

/* Whether the statement can hold the row's values. */
bool lookup_takes(const UserStatement *lookup, const Column *const *columns, const Value *values);

/* It must take each row. For several it must be batchable, and they may have no NULL that it uses.
 * Then, with `tells_rows`, the result has one more field: a 1 or a 0 for each of them, which says
 * whether that one leads to this row of the result. */
void lookup_append(GString *out, const UserStatement *lookup, const LookupInputs *rows,
                   bool tells_rows);
