#include "ring.h"

#include "cachetail/redis/slot.h"

#include <math.h>

#define DIGESTS_PER_NODE 40
#define MEMCACHED_PORT 11211

typedef struct {
    uint32_t place;
    uint32_t node;
} Point;

struct Ring {
    RingHash hash;
    const char *hash_tag;
    GArray *points; /* by place */
};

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

/* In single precision and in this order, since twemproxy's rounding decides where keys lie. */
static unsigned count_digests(const Endpoints *nodes, size_t index)
{
    uint64_t total = 0;
    for (size_t i = 0; i < nodes->count; i++)
        total += nodes->items[i].weight;
    float share = (float)nodes->items[index].weight / (float)total;
    float digests = share * DIGESTS_PER_NODE * (float)nodes->count;
    return (unsigned)floorf((float)(digests + 1e-10));
}

static int compare_points(const void *left, const void *right)
{
    const Point *a = left;
    const Point *b = right;
    return (a->place > b->place) - (a->place < b->place);
}

Ring *ring_new(const RedisConfig *config)
{
    Ring *ring = g_new(Ring, 1);
    *ring = (Ring){ring_hash_find(config->hash), config->hash_tag,
                   g_array_new(false, false, sizeof(Point))};
    for (size_t node = 0; node < config->nodes.count; node++) {
        g_autofree char *name = name_on_ring(&config->nodes.items[node]);
        for (unsigned i = 0, count = count_digests(&config->nodes, node); i < count; i++) {
            g_autofree char *text = g_strdup_printf("%s-%u", name, i);
            uint32_t places[4];
            ring_hash_md5_words(bytes_of_text(text), places);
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
    if (ring->hash_tag != NULL)
        key = slot_hashed_part(key, ring->hash_tag);
    uint32_t place = key.len > 0 ? ring->hash(key) : 0;
    const Point *points = (const Point *)ring->points->data;
    size_t low = 0;
    for (size_t span = ring->points->len; span > 1; span -= span / 2)
        low += points[low + span / 2 - 1].place < place ? span / 2 : 0;
    return points[points[low].place < place ? 0 : low].node;
}
