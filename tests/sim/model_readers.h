/* The application. Its readers fill the cache from the source and from replicas: most take up to
 * the settle delay over that, and some take a lease and any time at all. It also builds the Bloom
 * filter when there is none. */
#pragma once

#include "model_redis.h"

void readers_begin(void);

/* No more of them start. */
void readers_end(void);

/* Readers load every key that a set names, and take as long as the promise allows. */
void readers_load_views(void);

/* What lease.lua and fill.lua do, for the refreshes too. */
unsigned lease_take(CacheServer *server, const CacheName *name);
bool lease_fill(CacheServer *server, const CacheName *name, unsigned token, unsigned version);
