/* What Redis holds under a key. The value itself is never read. */
#pragma once

#include "cachetail/base/jsonify.h"
#include "cachetail/config/config.h"
#include "cachetail/journal/record.h"

/* Adds to the result's `errors`, if there is an error. */
static inline void explain_add_error(json_t *result, const GError *error)
{
    if (error != NULL)
        json_array_append_new(json_object_get(result, "errors"), jsonify_text(error->message));
}

typedef struct CacheProbe CacheProbe;

CacheProbe *cache_probe_new(const RedisConfig *config);
void cache_probe_free(CacheProbe *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CacheProbe, cache_probe_free)

/* Whether Redis holds the key, or that field of it; where; its type and its TTL. After one failure,
 * which goes to the result's errors, it gives null at once. */
json_t *cache_probe_look(CacheProbe *cache, json_t *result, Bytes key, Bytes field);
