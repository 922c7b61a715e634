#include "local_cache.h"

#include "cachetail/base/hash.h"

#define BYTES_PER_BUCKET 128
#define RECENT_KEYS 16384
#define LARGEST_SHARE 16 /* of the budget, for one value */

typedef struct CachedValue {
    struct CachedValue *chained;
    GList age;
    ServedMapping *served;
    int64_t expiry;
    uint32_t hash;
    uint32_t key_len;
    uint32_t value_len;
    uint32_t fields;
    uint8_t kind;
    bool used; /* since eviction last passed it over */
    uint8_t bytes[];
} CachedValue;

struct LocalCache {
    size_t budget;
    size_t bytes;
    size_t mask;
    CachedValue **buckets;
    GQueue ages;                  /* oldest first */
    uint16_t recent[RECENT_KEYS]; /* fingerprints of keys that were read once and not found */
};

LocalCache *local_cache_new(size_t budget)
{
    LocalCache *cache = g_new0(LocalCache, 1);
    cache->budget = budget;
    /* Rounded down to a power of two, and at least one. */
    size_t buckets = (size_t)1 << (g_bit_storage(budget / BYTES_PER_BUCKET) - 1);
    cache->mask = buckets - 1;
    cache->buckets = g_new0(CachedValue *, buckets);
    return cache;
}

void local_cache_free(LocalCache *cache)
{
    local_cache_clear(cache);
    g_free(cache->buckets);
    g_free(cache);
}

static Bytes key_of(const CachedValue *entry)
{
    return bytes_of(entry->bytes, entry->key_len);
}

/* Where the key's entry is linked, or would be. */
static CachedValue **find(const LocalCache *cache, Bytes key)
{
    uint32_t hash = bytes_hash(key);
    CachedValue **place = &cache->buckets[hash & cache->mask];
    while (*place != NULL && ((*place)->hash != hash || !bytes_equal(key_of(*place), key)))
        place = &(*place)->chained;
    return place;
}

void local_cache_drop(LocalCache *cache, Bytes key)
{
    CachedValue **place = find(cache, key), *entry = *place;
    if (entry == NULL)
        return;
    *place = entry->chained;
    g_queue_unlink(&cache->ages, &entry->age);
    cache->bytes -= sizeof *entry + entry->key_len + entry->value_len;
    g_free(entry);
}

void local_cache_clear(LocalCache *cache)
{
    while (cache->ages.head != NULL)
        local_cache_drop(cache, key_of(cache->ages.head->data));
}

void local_cache_drop_if(LocalCache *cache, bool (*test)(Bytes key, const void *data),
                         const void *data)
{
    for (GList *link = cache->ages.head, *next = NULL; link != NULL; link = next) {
        next = link->next;
        if (test(key_of(link->data), data))
            local_cache_drop(cache, key_of(link->data));
    }
}

bool local_cache_find(LocalCache *cache, Bytes key, int64_t now, Answer *answer,
                      ServedMapping **served)
{
    CachedValue *entry = cache->bytes > 0 ? *find(cache, key) : NULL;
    if (entry == NULL || now >= entry->expiry)
        return false;
    entry->used = true;
    *answer = (Answer){entry->kind, entry->fields,
                       bytes_of(entry->bytes + entry->key_len, entry->value_len)};
    *served = entry->served;
    return true;
}

bool local_cache_wants(LocalCache *cache, Bytes key)
{
    if (cache->budget == 0)
        return false;
    uint64_t hash = bytes_hash(key);
    uint16_t fingerprint = (hash >> 48) | 1; /* never 0, which marks a free place */
    uint16_t *recent = &cache->recent[hash % RECENT_KEYS];
    bool seen = *recent == fingerprint;
    *recent = seen ? 0 : fingerprint;
    return seen;
}

/* The oldest value goes, unless it has been used: then it gets a second chance. */
static void evict(LocalCache *cache)
{
    CachedValue *oldest = cache->ages.head->data;
    if (oldest->used) {
        oldest->used = false;
        g_queue_push_tail_link(&cache->ages, g_queue_pop_head_link(&cache->ages));
    } else {
        local_cache_drop(cache, key_of(oldest));
    }
}

void local_cache_put(LocalCache *cache, Bytes key, Answer answer, ServedMapping *served)
{
    local_cache_drop(cache, key);
    size_t size = sizeof(CachedValue) + key.len + answer.bytes.len;
    if (size > cache->budget / LARGEST_SHARE)
        return;
    while (cache->bytes + size > cache->budget)
        evict(cache);
    CachedValue *entry = g_malloc(size);
    *entry = (CachedValue){.age.data = entry,
                           .served = served,
                           .hash = bytes_hash(key),
                           .key_len = key.len,
                           .value_len = answer.bytes.len,
                           .fields = answer.fields,
                           .kind = answer.kind};
    memcpy(entry->bytes, key.data, key.len);
    memcpy(entry->bytes + key.len, answer.bytes.data, answer.bytes.len);
    *find(cache, key) = entry;
    g_queue_push_tail_link(&cache->ages, &entry->age);
    cache->bytes += size;
}

void local_cache_confirm(LocalCache *cache, Bytes key, int64_t expiry)
{
    CachedValue *entry = *find(cache, key);
    if (entry != NULL)
        entry->expiry = expiry;
}

size_t local_cache_count(const LocalCache *cache)
{
    return cache->ages.length;
}

size_t local_cache_bytes(const LocalCache *cache)
{
    return cache->bytes;
}
