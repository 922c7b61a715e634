/* SCAN and HSCAN, a page at a time. */
#pragma once

#include "cachetail/redis/connection.h"

/* Takes under a millisecond of Redis's time, and moves the cursor. After an error the cursor has
 * not moved, and *refusal, unless `refusal` is NULL, is the error reply or NULL, for the caller to
 * free. */
ScanPage *redis_scan_page(RedisConnection *connection, RedisScan *scan, char **refusal,
                          GError **error);
