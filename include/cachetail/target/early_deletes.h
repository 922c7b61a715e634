/* The way by which the tail of the same process has keys deleted before they are in the journal.
 * They go straight to the nodes' executors, ahead of other deletes, and are tried once. Nothing is
 * decided on what comes of them, so the core does not hear of them. Keys are numbered as they are
 * given. */
#pragma once

#include "cachetail/journal/batch.h"

typedef struct EarlyDeletes EarlyDeletes;

/* Takes a copy of up to 1,024 keys, which were committed at `time`, and gives the number of the
 * first. Never waits for Redis. False, and takes none, if Redis is slow or has just failed. */
bool early_deletes_take(EarlyDeletes *early, const BatchEntry *keys, size_t count, int64_t time,
                        uint64_t *first);

/* How many of the `count` keys from number `first` on are known to be gone, without a gap. Waits
 * until `deadline` for those that are on their way. */
size_t early_deletes_await(EarlyDeletes *early, uint64_t first, size_t count, int64_t deadline);

/* For what needs more than a delete: gives the core a copy, for an early pass of which nobody
 * hears. Never waits. False if the core would not take it. */
bool early_deletes_pass(EarlyDeletes *early, const Batch *batch);
