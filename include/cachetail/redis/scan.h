/* SCAN, HSCAN, SSCAN and ZSCAN, a page at a time. */
#pragma once

#include "cachetail/redis/connection.h"

/* Takes under a millisecond of Redis's time, and moves the cursor. After an error the cursor has
 * not moved, and *refusal, unless `refusal` is NULL, is the error reply or NULL, for the caller to
 * free. */
ScanPage *redis_scan_page(RedisConnection *connection, RedisScan *scan, char **refusal,
                          GError **error);

/* The same on a node that the key's slot is migrating to. */
ScanPage *redis_scan_page_asking(RedisConnection *importer, RedisScan *scan, char **refusal,
                                 GError **error);

/* A page of each set, in one pipeline. It follows ASK through `importer`. False if some set has
 * neither a page nor a refusal that lasts. */
bool redis_scan_sets(RedisConnection *connection, RedisConnection *importer, SetPage *sets,
                     size_t count, GError **error);
