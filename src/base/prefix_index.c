#include "cachetail/base/prefix_index.h"

#include "cachetail/base/hash.h"

typedef struct {
    Bytes prefix; /* first, so that a Bytes can stand for a bucket in a look-up */
    GSList *values;
} PrefixBucket;

struct PrefixIndex {
    GHashTable *buckets;
    GArray *lengths; /* of size_t, rising */
};

static void bucket_free(void *data)
{
    PrefixBucket *bucket = data;
    g_slist_free(bucket->values);
    g_free(bucket);
}

PrefixIndex *prefix_index_new(void)
{
    PrefixIndex *index = g_new(PrefixIndex, 1);
    index->buckets = bytes_table_new(bucket_free, NULL);
    index->lengths = g_array_new(false, false, sizeof(size_t));
    return index;
}

void prefix_index_free(PrefixIndex *index)
{
    if (index == NULL)
        return;
    g_hash_table_unref(index->buckets);
    g_array_unref(index->lengths);
    g_free(index);
}

void prefix_index_add(PrefixIndex *index, Bytes prefix, void *value)
{
    PrefixBucket *bucket = g_hash_table_lookup(index->buckets, &prefix);
    if (bucket == NULL) {
        bucket = g_memdup2(&(PrefixBucket){prefix, NULL}, sizeof(PrefixBucket));
        g_hash_table_add(index->buckets, bucket);
    }
    bucket->values = g_slist_prepend(bucket->values, value);

    unsigned place = 0;
    while (place < index->lengths->len && g_array_index(index->lengths, size_t, place) < prefix.len)
        place++;
    if (place == index->lengths->len || g_array_index(index->lengths, size_t, place) != prefix.len)
        g_array_insert_val(index->lengths, place, prefix.len);
}

bool prefix_index_next(PrefixSearch *search)
{
    const GArray *lengths = search->index->lengths;
    while (search->rest == NULL) {
        if (search->next_length == lengths->len)
            return false;
        Bytes prefix = {search->key.data, g_array_index(lengths, size_t, search->next_length++)};
        if (prefix.len > search->key.len)
            return false;
        const PrefixBucket *bucket = g_hash_table_lookup(search->index->buckets, &prefix);
        search->rest = bucket != NULL ? bucket->values : NULL;
    }
    search->value = search->rest->data;
    search->rest = search->rest->next;
    return true;
}
