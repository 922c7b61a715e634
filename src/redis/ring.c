#include "ring.h"

#include "cachetail/redis/slot.h"

#include <math.h>
#include <zlib.h>

#define DIGESTS_PER_NODE 40
#define MEMCACHED_PORT 11211

typedef uint32_t (*RingHash)(Bytes key);

typedef struct {
    uint32_t place;
    uint32_t node;
} Point;

struct Ring {
    RingHash hash;
    char hash_tag[3];
    GArray *points; /* by place */
};

/* ---- The key hashes of twemproxy, with its departures from the published functions ---- */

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

/* The four little-endian words of an MD5 digest. */
static void md5_words(Bytes bytes, uint32_t words[4])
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
    md5_words(key, words);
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

static uint32_t murmur(Bytes key)
{
    return bytes_murmur2(key, 0xdeadbeefU * (uint32_t)key.len);
}

/* Hsieh's SuperFastHash, started from 0. */
static uint32_t hsieh(Bytes key)
{
    uint32_t state = 0;
    const uint8_t *at = key.data;
    for (; at + 4 <= key.data + key.len; at += 4) {
        state += little_endian(at, 2);
        state ^= state << 16 ^ little_endian(at + 2, 2) << 11;
        state += state >> 11;
    }
    static const uint8_t tail_shifts[4][2] = {{0}, {10, 1}, {11, 17}, {16, 11}};
    size_t tail = key.len % 4;
    if (tail > 0) {
        state += little_endian(at, MIN(tail, 2));
        state ^= state << tail_shifts[tail][0] ^ (tail == 3 ? widen(at[2]) << 18 : 0);
        state += state >> tail_shifts[tail][1];
    }
    static const uint8_t last_shifts[3][2] = {{3, 5}, {4, 17}, {25, 6}};
    for (size_t i = 0; i < G_N_ELEMENTS(last_shifts); i++) {
        state ^= state << last_shifts[i][0];
        state += state >> last_shifts[i][1];
    }
    return state;
}

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word << bits | word >> (32 - bits);
}

/* Jenkins's lookup3, seeded with 13. */
static uint32_t jenkins(Bytes key)
{
    static const uint8_t mixing[] = {4, 6, 8, 16, 19, 4};
    static const uint8_t finishing[] = {14, 11, 25, 16, 4, 14, 24};
    uint32_t seed = 0xdeadbeefU + (uint32_t)key.len + 13;
    uint32_t state[3] = {seed, seed, seed};
    for (size_t at = 0; at < key.len;) {
        for (size_t i = 0; i < 3 && at < key.len; i++, at += 4)
            state[i] += little_endian(key.data + at, MIN(key.len - at, 4));
        for (size_t i = 0; at < key.len && i < sizeof mixing; i++) {
            uint32_t *previous = &state[(i + 2) % 3];
            state[i % 3] = (state[i % 3] - *previous) ^ rotate(*previous, mixing[i]);
            *previous += state[(i + 1) % 3];
        }
    }
    for (size_t i = 0; i < sizeof finishing; i++) {
        uint32_t previous = state[(i + 1) % 3];
        state[(i + 2) % 3] = (state[(i + 2) % 3] ^ previous) - rotate(previous, finishing[i]);
    }
    return state[2];
}

/* By twemproxy's name for it. */
static RingHash find_hash(const char *name)
{
    static const struct {
        const char *name;
        RingHash hash;
    } hashes[] = {
        {"fnv1a_64", fnv1a_64},  {"fnv1_64", fnv1_64}, {"fnv1a_32", fnv1a_32},
        {"fnv1_32", fnv1_32},    {"md5", md5},         {"hsieh", hsieh},
        {"jenkins", jenkins},    {"crc16", slot_crc},  {"crc32", crc32_top},
        {"crc32a", crc32_whole}, {"murmur", murmur},   {"one_at_a_time", one_at_a_time},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(hashes); i++)
        if (strcmp(hashes[i].name, name) == 0)
            return hashes[i].hash;
    return NULL;
}

/* ---- The ring ---- */

static char *name_on_ring(const Endpoint *node)
{
    if (node->alias != NULL)
        return g_strdup(node->alias);
    if (node->host[0] == '/')
        return g_strconcat(node->host, ":", NULL);
    if (node->port == MEMCACHED_PORT)
        return g_strdup(node->host);
    return g_strdup_printf("%s:%u", node->host, node->port);
}

/* Takes the line. */
static void append_line(GString *text, char *line)
{
    g_autofree char *escaped = g_strescape(line, NULL);
    g_string_append_printf(text, "\n%s", escaped);
    g_free(line);
}

char *ring_describe(const RedisConfig *config)
{
    GString *text = g_string_new(config->hash);
    append_line(text, g_strdup(config->hash_tag != NULL ? config->hash_tag : ""));
    for (const Endpoint *node = config->nodes.items;
         node < config->nodes.items + config->nodes.count; node++) {
        g_autofree char *name = name_on_ring(node);
        append_line(text, g_strdup_printf("%s %u %s", node->label, node->weight, name));
    }
    return g_string_free(text, false);
}

/* 0 if the line is malformed. */
static uint64_t weight_in(const char *line, const char **name)
{
    char *rest = strchr(line, ' ');
    uint64_t weight = rest != NULL ? g_ascii_strtoull(rest + 1, &rest, 10) : 0;
    *name = weight > 0 ? rest + 1 : NULL;
    return weight > 0 && weight <= UINT_MAX && *rest == ' ' ? weight : 0;
}

/* In single precision and in this order, since twemproxy's rounding decides where keys lie. */
static unsigned count_digests(uint64_t weight, uint64_t total, size_t nodes)
{
    float share = (float)weight / (float)total;
    float digests = share * DIGESTS_PER_NODE * (float)nodes;
    return (unsigned)floorf((float)(digests + 1e-10));
}

static int compare_points(const void *left, const void *right)
{
    const Point *a = left;
    const Point *b = right;
    return (a->place > b->place) - (a->place < b->place);
}

Ring *ring_new(const char *description)
{
    g_auto(GStrv) lines = g_strsplit(description, "\n", 0);
    if (g_strv_length(lines) <= RING_FIRST_NODE_LINE || find_hash(lines[0]) == NULL)
        return NULL;
    char **nodes = lines + RING_FIRST_NODE_LINE;
    const char *name = NULL;
    size_t node_count = 0;
    uint64_t total = 0;
    for (; nodes[node_count] != NULL; node_count++) {
        uint64_t weight = weight_in(nodes[node_count], &name);
        if (weight == 0)
            return NULL;
        total += weight;
    }
    Ring *ring = g_new(Ring, 1);
    *ring = (Ring){find_hash(lines[0]), .points = g_array_new(false, false, sizeof(Point))};
    g_autofree char *tag = g_strcompress(lines[1]);
    g_strlcpy(ring->hash_tag, tag, sizeof ring->hash_tag);
    for (size_t node = 0; node < node_count; node++) {
        unsigned count = count_digests(weight_in(nodes[node], &name), total, node_count);
        g_autofree char *plain = g_strcompress(name);
        for (unsigned i = 0; i < count; i++) {
            g_autofree char *text = g_strdup_printf("%s-%u", plain, i);
            uint32_t places[4];
            md5_words(bytes_of_text(text), places);
            for (size_t word = 0; word < G_N_ELEMENTS(places); word++)
                g_array_append_vals(ring->points, &(Point){places[word], node}, 1);
        }
    }
    g_array_sort(ring->points, compare_points);
    return ring;
}

void ring_free(Ring *ring)
{
    if (ring != NULL)
        g_array_unref(ring->points);
    g_free(ring);
}

unsigned ring_locate(const Ring *ring, Bytes key)
{
    if (ring->hash_tag[0] != '\0')
        key = slot_hashed_part(key, ring->hash_tag);
    uint32_t place = key.len > 0 ? ring->hash(key) : 0;
    /* A binary search, with no branch to mispredict, for the first point at or after the place.
     * Past the last point, the ring wraps round to the first. */
    const Point *points = (const Point *)ring->points->data;
    size_t low = 0;
    for (size_t span = ring->points->len; span > 1; span -= span / 2)
        low += points[low + span / 2 - 1].place < place ? span / 2 : 0;
    return points[points[low].place < place ? 0 : low].node;
}
