/* The `keys_from` statements of one batch, on their way through a thread that has a connection:
 *
 *     while (lookup_run_next(run, now, &query))
 *         lookup_run_take(run, rows_or_null(query));
 *
 * These calls touch nothing but the run, so they need no lock, and they do no I/O. */
#pragma once

#include "cachetail/base/bytes.h"
#include "cachetail/mapping/mapping.h"

typedef struct LookupRun LookupRun;

typedef struct {
    const Mapping *mapping;
    const char *database; /* of the row's table */
    Bytes statement;      /* for one row or several */
} LookupQuery;

typedef struct {
    const char *const *names; /* of the fields */
    size_t field_count;
    const Bytes *cells; /* row after row; .data is NULL for NULL */
    size_t row_count;
} LookupRows;

/* False when the run is to go back: it is complete, or it has found a batch's worth of keys, or it
 * has taken too long, and what was left of it has become sweeps. */
bool lookup_run_next(LookupRun *run, int64_t now, LookupQuery *query);

/* With NULL, the statement has failed: all the keys that it could have found are swept. */
void lookup_run_take(LookupRun *run, const LookupRows *rows);

/* In place of lookup_run_take(), if the result was too large: has it asked for again in parts.
 * False if the statement was for one row only. */
bool lookup_run_narrow(LookupRun *run);
