/* Values kept in the process, within a budget. Whoever fills it must drop what Redis says has
 * changed. */
#pragma once

#include "request.h"

typedef struct LocalCache LocalCache;

LocalCache *local_cache_new(size_t budget);
void local_cache_free(LocalCache *cache);

/* The answer lasts until the cache is next changed. */
bool local_cache_find(LocalCache *cache, Bytes key, int64_t now, Answer *answer,
                      ServedMapping **served);

/* Notes a read of a key that was not found. True if it was also read a short while ago. */
bool local_cache_wants(LocalCache *cache, Bytes key);

/* In two steps, so that a drop between them wins: it is not found until it has been confirmed. */
void local_cache_put(LocalCache *cache, Bytes key, Answer answer, ServedMapping *served);
void local_cache_confirm(LocalCache *cache, Bytes key, int64_t expiry);

void local_cache_drop(LocalCache *cache, Bytes key);
void local_cache_drop_if(LocalCache *cache, bool (*test)(Bytes key, const void *data),
                         const void *data);
void local_cache_clear(LocalCache *cache);

size_t local_cache_count(const LocalCache *cache);
size_t local_cache_bytes(const LocalCache *cache);
