#include "tier.h"

#include "cachetail/value/keys.h"

#define BYTES_PER_BUCKET 128
#define SIGHTINGS 16384
#define LARGEST_SHARE 16 /* of the budget, for one value */

typedef struct Entry {
    struct Entry *chained;
    GList age;
    Owner *owner;
    int64_t expiry;
    uint32_t hash;
    uint32_t key_len;
    uint32_t value_len;
    uint32_t fields;
    uint8_t kind;
    bool used; /* since eviction last passed it over */
    uint8_t bytes[];
} Entry;

struct Tier {
    size_t budget;
    size_t bytes;
    size_t mask;
    Entry **buckets;
    GQueue ages; /* oldest first */
    uint16_t sightings[SIGHTINGS];
};

Tier *tier_new(size_t budget)
{
    Tier *tier = g_new0(Tier, 1);
    tier->budget = budget;
    tier->mask = ((size_t)1 << (g_bit_storage(budget / BYTES_PER_BUCKET) - 1)) - 1;
    tier->buckets = g_new0(Entry *, tier->mask + 1);
    return tier;
}

void tier_free(Tier *tier)
{
    tier_clear(tier);
    g_free(tier->buckets);
    g_free(tier);
}

static Bytes key_of(const Entry *entry)
{
    return bytes_of(entry->bytes, entry->key_len);
}

/* Where the key's entry is linked, or would be. */
static Entry **find(const Tier *tier, Bytes key)
{
    uint32_t hash = key_hash(key);
    Entry **place = &tier->buckets[hash & tier->mask];
    while (*place != NULL && ((*place)->hash != hash || !bytes_equal(key_of(*place), key)))
        place = &(*place)->chained;
    return place;
}

void tier_drop(Tier *tier, Bytes key)
{
    Entry **place = find(tier, key), *entry = *place;
    if (entry == NULL)
        return;
    *place = entry->chained;
    g_queue_unlink(&tier->ages, &entry->age);
    tier->bytes -= sizeof *entry + entry->key_len + entry->value_len;
    g_free(entry);
}

void tier_clear(Tier *tier)
{
    while (tier->ages.head != NULL)
        tier_drop(tier, key_of(tier->ages.head->data));
}

bool tier_find(Tier *tier, Bytes key, int64_t now, Answer *answer, Owner **owner)
{
    Entry *entry = tier->bytes > 0 ? *find(tier, key) : NULL;
    if (entry == NULL || now >= entry->expiry)
        return false;
    entry->used = true;
    *answer = (Answer){entry->kind, entry->fields,
                       bytes_of(entry->bytes + entry->key_len, entry->value_len)};
    *owner = entry->owner;
    return true;
}

bool tier_wants(Tier *tier, Bytes key)
{
    if (tier->budget == 0)
        return false;
    uint64_t hash = key_hash(key);
    uint16_t *sighting = &tier->sightings[hash % SIGHTINGS], mark = hash >> 48 | 1;
    bool seen = *sighting == mark;
    *sighting = seen ? 0 : mark;
    return seen;
}

static void evict(Tier *tier)
{
    Entry *oldest = tier->ages.head->data;
    if (oldest->used) {
        oldest->used = false;
        g_queue_push_tail_link(&tier->ages, g_queue_pop_head_link(&tier->ages));
    } else {
        tier_drop(tier, key_of(oldest));
    }
}

void tier_put(Tier *tier, Bytes key, Answer answer, Owner *owner)
{
    tier_drop(tier, key);
    size_t size = sizeof(Entry) + key.len + answer.bytes.len;
    if (size > tier->budget / LARGEST_SHARE)
        return;
    while (tier->bytes + size > tier->budget)
        evict(tier);
    Entry *entry = g_malloc(size);
    *entry = (Entry){.age.data = entry,
                     .owner = owner,
                     .hash = key_hash(key),
                     .key_len = key.len,
                     .value_len = answer.bytes.len,
                     .fields = answer.fields,
                     .kind = answer.kind};
    memcpy(entry->bytes, key.data, key.len);
    memcpy(entry->bytes + key.len, answer.bytes.data, answer.bytes.len);
    *find(tier, key) = entry;
    g_queue_push_tail_link(&tier->ages, &entry->age);
    tier->bytes += size;
}

void tier_confirm(Tier *tier, Bytes key, int64_t expiry)
{
    Entry *entry = *find(tier, key);
    if (entry != NULL)
        entry->expiry = expiry;
}

size_t tier_count(const Tier *tier)
{
    return tier->ages.length;
}

size_t tier_bytes(const Tier *tier)
{
    return tier->bytes;
}
