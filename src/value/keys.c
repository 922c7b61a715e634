#include "cachetail/value/keys.h"

uint64_t key_hash(Bytes key)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < key.len; i++)
        hash = (hash ^ key.data[i]) * UINT64_C(0x100000001b3);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static guint hash_item(const void *item)
{
    return key_hash(*(const Bytes *)item);
}

static gboolean same_item(const void *a, const void *b)
{
    return bytes_equal(*(const Bytes *)a, *(const Bytes *)b);
}

GHashTable *key_table_new(GDestroyNotify destroy)
{
    return g_hash_table_new_full(hash_item, same_item, destroy, NULL);
}

void key_batch_reset(KeyBatch *batch)
{
    batch->count = 0;
    memset(batch->buckets, 0, sizeof batch->buckets);
}

void key_batch_clear(KeyBatch *batch)
{
    if (batch->text != NULL)
        g_string_free(g_steal_pointer(&batch->text), TRUE);
    key_batch_reset(batch);
}

Bytes key_batch_at(const KeyBatch *batch, size_t place)
{
    return bytes_of(batch->text->str + batch->ends[place],
                    batch->ends[place + 1] - batch->ends[place]);
}

/* The key's bucket, or the empty one where it would go. */
static size_t find_bucket(const KeyBatch *batch, Bytes key)
{
    size_t bucket = key_hash(key) % KEY_BATCH_BUCKETS;
    while (batch->buckets[bucket] != 0 &&
           !bytes_equal(key_batch_at(batch, batch->buckets[bucket] - 1U), key))
        bucket = (bucket + 1) % KEY_BATCH_BUCKETS;
    return bucket;
}

size_t key_batch_find(const KeyBatch *batch, Bytes key)
{
    return (size_t)batch->buckets[find_bucket(batch, key)] - 1;
}

size_t key_batch_add(KeyBatch *batch, Bytes key)
{
    uint16_t *bucket = &batch->buckets[find_bucket(batch, key)];
    if (*bucket == 0) {
        g_assert(batch->count < LOAD_BATCH);
        if (batch->text == NULL)
            batch->text = g_string_new(NULL);
        bytes_append(g_string_truncate(batch->text, batch->ends[batch->count]), key);
        batch->ends[++batch->count] = batch->text->len;
        *bucket = batch->count;
    }
    return *bucket - 1U;
}
