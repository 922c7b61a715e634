/* The key hashes of twemproxy, with its departures from the published functions. */
#include "cachetail/redis/slot.h"
#include "ring.h"

#include <zlib.h>

/* It reads bytes as `char`, which has a sign on x86. */
static uint32_t widen(uint8_t byte)
{
    return byte < 0x80 ? byte : byte | 0xffffff00U;
}

static uint32_t little_endian(const uint8_t *bytes, size_t count)
{
    uint32_t word = 0;
    while (count > 0)
        word = word << 8 | bytes[--count];
    return word;
}

static uint32_t fnv(Bytes key, bool wide, bool xor_first)
{
    /* Its 64-bit forms keep only the low halves. */
    uint32_t state = wide ? 0x84222325U : 0x811c9dc5U;
    uint32_t prime = wide ? 0x1b3U : 0x1000193U;
    for (size_t i = 0; i < key.len; i++) {
        uint32_t byte = widen(key.data[i]);
        state = xor_first ? (state ^ byte) * prime : state * prime ^ byte;
    }
    return state;
}

static uint32_t fnv1_32(Bytes key)
{
    return fnv(key, false, false);
}

static uint32_t fnv1a_32(Bytes key)
{
    return fnv(key, false, true);
}

static uint32_t fnv1_64(Bytes key)
{
    return fnv(key, true, false);
}

static uint32_t fnv1a_64(Bytes key)
{
    return fnv(key, true, true);
}

void ring_hash_md5_words(Bytes bytes, uint32_t words[4])
{
    static GPrivate kept = G_PRIVATE_INIT((GDestroyNotify)g_checksum_free);
    GChecksum *checksum = g_private_get(&kept);
    if (checksum == NULL) {
        checksum = g_checksum_new(G_CHECKSUM_MD5);
        g_private_set(&kept, checksum);
    }
    uint8_t digest[16];
    g_checksum_reset(checksum);
    g_checksum_update(checksum, bytes.data, (gssize)bytes.len);
    g_checksum_get_digest(checksum, digest, &(gsize){sizeof digest});
    for (size_t i = 0; i < 4; i++)
        words[i] = little_endian(digest + 4 * i, 4);
}

static uint32_t md5(Bytes key)
{
    uint32_t words[4];
    ring_hash_md5_words(key, words);
    return words[0];
}

static uint32_t crc32_whole(Bytes key)
{
    return (uint32_t)crc32_z(0, key.data, key.len);
}

static uint32_t crc32_top(Bytes key)
{
    return crc32_whole(key) >> 16 & 0x7fff;
}

static uint32_t one_at_a_time(Bytes key)
{
    uint32_t state = 0;
    for (size_t i = 0; i < key.len; i++) {
        state = (state + widen(key.data[i])) * 1025;
        state ^= state >> 6;
    }
    state *= 9;
    return (state ^ state >> 11) * 32769;
}

/* MurmurHash2, seeded from the length. */
static uint32_t murmur(Bytes key)
{
    const uint32_t factor = 0x5bd1e995U;
    uint32_t state = 0xdeadbeefU * (uint32_t)key.len ^ (uint32_t)key.len;
    size_t tail = key.len % 4;
    for (size_t i = 0; i + tail < key.len; i += 4) {
        uint32_t word = little_endian(key.data + i, 4) * factor;
        state = state * factor ^ (word ^ word >> 24) * factor;
    }
    if (tail > 0)
        state = (state ^ little_endian(key.data + key.len - tail, tail)) * factor;
    state = (state ^ state >> 13) * factor;
    return state ^ state >> 15;
}

RingHash ring_hash_find(const char *name)
{
    static const struct {
        const char *name;
        RingHash hash;
    } hashes[] = {
        {"fnv1a_64", fnv1a_64}, {"fnv1_64", fnv1_64},
        {"fnv1a_32", fnv1a_32}, {"fnv1_32", fnv1_32},
        {"md5", md5},           {"crc16", slot_crc},
        {"crc32", crc32_top},   {"crc32a", crc32_whole},
        {"murmur", murmur},     {"one_at_a_time", one_at_a_time},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(hashes); i++)
        if (strcmp(hashes[i].name, name) == 0)
            return hashes[i].hash;
    g_error("the configuration accepted the hash \"%s\", which the ring lacks", name);
}
