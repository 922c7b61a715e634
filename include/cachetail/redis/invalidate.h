/* Removes keys, with their guards, from one node. */
#pragma once

#include "cachetail/redis/connection.h"

/* Holds the buffers that calls reuse. It belongs to its connection's thread. */
typedef struct Invalidator Invalidator;

/* The connection must outlive it. redis_interrupt() on it ends invalidate() too. */
Invalidator *invalidator_new(RedisConnection *connection);
void invalidator_free(Invalidator *invalidator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Invalidator, invalidator_free)

/* Gives every item an outcome, and returns whether all are done. Any number may be given; some
 * thousands are fastest. It never sleeps, and never reconnects: if the connection is closed or
 * breaks, or the server is no longer a master, what is left is OUTCOME_RETRY and redis_session() is
 * 0. It follows keys whose slot is migrating. A key is done once it is gone, even if the ACL denies
 * its guard. A field of a key that is no hash is done, and the key stays. */
bool invalidate(Invalidator *invalidator, Invalidation *items, size_t count);

/* Before invalidate(): ends the lease of each item that is `marked` by putting the mark "just
 * written" in its guard, for `life`, and makes it `alone`. Where that fails, the guard will go. */
void invalidator_mark(Invalidator *invalidator, Invalidation *items, size_t count, int64_t life);

/* How many keys, guards and fields Redis has said that it removed, over all calls. */
uint64_t invalidator_removed(const Invalidator *invalidator);
