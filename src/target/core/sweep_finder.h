/* From a key to the few sweeps, among any number, that may take it. */
#pragma once

#include "sweep_queue.h"

typedef struct SweepFinder SweepFinder;

/* `filings` must outlive it, and so must the sweeps that it is given. */
SweepFinder *sweep_finder_new(const GPtrArray *filings);
void sweep_finder_free(SweepFinder *finder);

void sweep_finder_add(SweepFinder *finder, PendingSweep *sweep);

/* Of PendingSweep. It lasts until the next call. */
const GPtrArray *sweep_finder_find(SweepFinder *finder, Bytes key);
