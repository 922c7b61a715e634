/* A connection on which a server reports each key that is written under some prefixes. It is
 * subscribed, so that a server drops it if it is not read: the buffer of any other client grows
 * until every key is evicted. For one thread. */
#pragma once

#include "cachetail/redis/connection.h"

typedef struct Tracker Tracker;

/* To the server that `beside` is connected to, with which it is interrupted. No prefix may be
 * empty, or start with another. On failure, *is_refused says whether trying again soon is
 * pointless. */
Tracker *tracker_open(const RedisConnection *beside, char *const *prefixes, bool *is_refused,
                      GError **error);
void tracker_free(Tracker *tracker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tracker, tracker_free)

/* Whether that server would report the keys that a connection has read, as `serve` asks it to. */
bool tracker_try_reads(const RedisConnection *beside, GError **error);

/* Whether the connection still leads to the tracker's server. */
bool tracker_is_beside(const Tracker *tracker, const RedisConnection *connection);

/* Takes the reports up to now, or the first few thousand of them. After a failure it is of no use.
 */
bool tracker_hear(Tracker *tracker, TrackerNews *news, GError **error);

bool tracker_count_commands(RedisConnection *connection, CommandCounts *counts, bool *is_refused,
                            GError **error);
