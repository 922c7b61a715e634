/* A sweep for a cascade, whose keys each name one row, asks MySQL about the keys that a scan has
 * found. It takes only those of rows that are gone, or that the cascade may have changed.
 * docs/internals/lookback.md has the argument. */
#pragma once

#include "cachetail/target/jobs.h"
#include "sweep_queue.h"

/* The keys that one scan has yet to ask about. */
typedef struct RowChecks RowChecks;

RowChecks *row_checks_new(void);
void row_checks_free(RowChecks *checks);

/* False if the key must go unasked. Otherwise both must last until its answer is taken. */
bool row_checks_add(RowChecks *checks, PendingSweep *sweep, Bytes key);

bool row_checks_are_due(const RowChecks *checks);

/* Fills in the job with the keys of one sweep. */
void row_checks_ask(RowChecks *checks, RowCheckJob *job);

typedef void RowCheckVerdict(void *data, PendingSweep *sweep, Bytes key);

/* Calls `doom` for each key that must go. After a failure all must, and no more are asked about.
 * Returns the name of the sweep's mapping if any key stays. */
const char *row_checks_take(RowChecks *checks, const RowCheckJob *job, RowCheckVerdict *doom,
                            void *data);
