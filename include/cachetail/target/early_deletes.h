/* A thread that deletes a few keys at a time from Redis, as soon as it is given them. It tries
 * each key once, and its caller never waits for Redis. Keys are numbered as they are given. */
#pragma once

#include "cachetail/journal/batch.h"
#include "cachetail/redis/router.h"

typedef struct EarlyDeletes EarlyDeletes;

EarlyDeletes *early_deletes_start(const RedisConfig *config, Router *router);
void early_deletes_stop(EarlyDeletes *early);

/* Takes a copy of the keys, which were committed at `time`, and gives the number of the first.
 * False, and takes none, if Redis is slow or has just failed. */
bool early_deletes_take(EarlyDeletes *early, const BatchEntry *keys, size_t count, int64_t time,
                        uint64_t *first);

/* How many of the `count` keys from number `first` on are known to be gone, without a gap. Waits
 * until `deadline` for those that are on their way. */
size_t early_deletes_await(EarlyDeletes *early, uint64_t first, size_t count, int64_t deadline);
