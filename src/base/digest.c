#include "cachetail/base/digest.h"

/* ---- SipHash-1-3, with its long output ---- */

static inline uint64_t rotate(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void stir(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    stir(v);
    v[0] ^= word;
}

static inline uint64_t squeeze(uint64_t v[4])
{
    for (int i = 0; i < 3; i++)
        stir(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

static void *choose_secret(void *data)
{
    uint64_t *secret = data;
    for (int i = 0; i < 2; i++)
        secret[i] = (uint64_t)g_random_int() << 32 | g_random_int();
    return secret;
}

Digest digest_of(Bytes name, uint64_t salt)
{
    static GOnce once = G_ONCE_INIT;
    static uint64_t secret[2];
    g_once(&once, choose_secret, secret);
    uint64_t v[4] = {secret[0] ^ 0x736f6d6570736575, secret[1] ^ 0x646f72616e646f6d ^ 0xee,
                     secret[0] ^ 0x6c7967656e657261, secret[1] ^ 0x7465646279746573};
    absorb(v, salt);
    size_t at = 0;
    for (uint64_t word; name.len - at >= sizeof word; at += sizeof word) {
        memcpy(&word, name.data + at, sizeof word);
        absorb(v, word);
    }
    uint64_t last = (uint64_t)(name.len + sizeof salt) << 56;
    for (unsigned shift = 0; at < name.len; at++, shift += 8)
        last |= (uint64_t)name.data[at] << shift;
    absorb(v, last);
    v[2] ^= 0xee;
    Digest digest = {.bits = squeeze(v) | 1};
    v[1] ^= 0xdd;
    digest.shard = (uint8_t)squeeze(v);
    return digest;
}

/* ---- The map: many small open-addressed tables, so that growing never holds two copies of much
 * ---- */

typedef struct {
    uint32_t high;
    uint32_t low; /* 0 if the slot is free */
    uint32_t value;
} Slot;

typedef struct {
    Slot *slots;
    uint32_t room;
    uint32_t count;
} Shard;

struct DigestMap {
    size_t count;
    Shard shards[UINT8_MAX + 1];
};

DigestMap *digest_map_new(void)
{
    return g_new0(DigestMap, 1);
}

void digest_map_free(DigestMap *map)
{
    for (size_t i = 0; map != NULL && i < G_N_ELEMENTS(map->shards); i++)
        g_free(map->shards[i].slots);
    g_free(map);
}

size_t digest_map_count(const DigestMap *map)
{
    return map->count;
}

static Slot slot_for(Digest digest, uint32_t value)
{
    return (Slot){digest.bits >> 32, (uint32_t)digest.bits, value};
}

static uint32_t home_of(const Shard *shard, Slot slot)
{
    return (uint64_t)slot.high * shard->room >> 32;
}

static uint32_t after(const Shard *shard, uint32_t place)
{
    return place + 1 < shard->room ? place + 1 : 0;
}

/* Where it is, or where it would go. The shard must have room. */
static Slot *locate(const Shard *shard, Slot wanted)
{
    for (uint32_t place = home_of(shard, wanted);; place = after(shard, place)) {
        Slot *slot = &shard->slots[place];
        if (slot->low == 0 || (slot->low == wanted.low && slot->high == wanted.high))
            return slot;
    }
}

/* Leaves it about two thirds full. */
static void resize(Shard *shard)
{
    Shard old = *shard;
    shard->room = old.count + old.count / 2 + 4;
    shard->slots = g_new0(Slot, shard->room);
    for (uint32_t i = 0; i < old.room; i++)
        if (old.slots[i].low != 0)
            *locate(shard, old.slots[i]) = old.slots[i];
    g_free(old.slots);
}

const uint32_t *digest_map_find(const DigestMap *map, Digest digest)
{
    const Shard *shard = &map->shards[digest.shard];
    const Slot *slot = shard->count > 0 ? locate(shard, slot_for(digest, 0)) : NULL;
    return slot != NULL && slot->low != 0 ? &slot->value : NULL;
}

void digest_map_put(DigestMap *map, Digest digest, uint32_t value)
{
    Shard *shard = &map->shards[digest.shard];
    if (shard->count + 1 >= shard->room - shard->room / 6)
        resize(shard);
    Slot *slot = locate(shard, slot_for(digest, value));
    shard->count += slot->low == 0;
    map->count += slot->low == 0;
    *slot = slot_for(digest, value);
}

void digest_map_remove(DigestMap *map, Digest digest)
{
    if (digest_map_find(map, digest) == NULL)
        return;
    Shard *shard = &map->shards[digest.shard];
    uint32_t hole = locate(shard, slot_for(digest, 0)) - shard->slots;
    /* A search stops at a free slot, so each that had to pass the hole moves back into it. */
    for (uint32_t at = after(shard, hole); shard->slots[at].low != 0; at = after(shard, at)) {
        uint32_t home = home_of(shard, shard->slots[at]);
        if (hole < at ? home <= hole || home > at : home <= hole && home > at) {
            shard->slots[hole] = shard->slots[at];
            hole = at;
        }
    }
    shard->slots[hole].low = 0;
    map->count--;
    if (--shard->count + 4 < shard->room / 2)
        resize(shard);
}
