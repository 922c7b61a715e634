#include "cachetail/redis/topology.h"

#include "cachetail/redis/guard.h"
#include "cachetail/redis/slot.h"
#include "ring.h"

/* Odd, so that its multiples visit every slot, and near the golden section, so that they spread. */
#define SLOT_STRIDE 10125

struct Topology {
    RedisMode mode;
    GArray *nodes;
    Ring *ring;
    int16_t *owners; /* on a cluster: a node for each slot */
};

void endpoint_assign(Endpoint *endpoint, const char *host, unsigned port)
{
    Endpoint fresh = {.host = g_strdup(host), .port = port};
    if (host[0] == '/')
        fresh.label = g_strdup(host);
    else
        fresh.label = g_strdup_printf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
    endpoint_release(endpoint);
    *endpoint = fresh;
}

void endpoint_release(Endpoint *endpoint)
{
    g_clear_pointer(&endpoint->host, g_free);
    g_clear_pointer(&endpoint->label, g_free);
}

bool endpoint_same(const Endpoint *a, const Endpoint *b)
{
    return a->port == b->port && g_strcmp0(a->host, b->host) == 0;
}

bool redis_goes_by_name(const RedisConfig *config)
{
    return config->mode != REDIS_CLUSTER && config->mode != REDIS_SENTINEL;
}

static void node_clear(void *data)
{
    RedisNode *node = data;
    g_free(node->label);
    endpoint_release(&node->endpoint);
}

static Topology *topology_new(RedisMode mode)
{
    Topology *topology = g_atomic_rc_box_new0(Topology);
    topology->mode = mode;
    topology->nodes = g_array_new(false, false, sizeof(RedisNode));
    g_array_set_clear_func(topology->nodes, node_clear);
    return topology;
}

static void add_node(Topology *topology, const char *label, const Endpoint *at, unsigned slot)
{
    RedisNode node = {.label = g_strdup(label), .topology = topology, .slot = slot};
    endpoint_assign(&node.endpoint, at->host, at->port);
    g_array_append_val(topology->nodes, node);
}

Topology *topology_of_config(const RedisConfig *config)
{
    Topology *topology = topology_new(config->mode);
    for (size_t i = 0; i < config->nodes.count; i++)
        add_node(topology, config->nodes.items[i].label, &config->nodes.items[i], 0);
    g_autofree char *ring = topology_describe_ring(config);
    topology->ring = ring_new(ring);
    g_assert((topology->ring != NULL) == (config->mode == REDIS_RING));
    return topology;
}

char *topology_describe_ring(const RedisConfig *config)
{
    return config->mode == REDIS_RING ? ring_describe(config) : g_strdup("");
}

char *topology_digest_ring(const char *text)
{
    if (*text == '\0')
        return g_strdup("");
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    g_autoptr(GString) placement = g_string_new(NULL);
    for (size_t i = 0; lines[i] != NULL; i++)
        g_string_append_printf(placement, "%s\n",
                               i < RING_FIRST_NODE_LINE ? lines[i] : strchrnul(lines[i], ' '));
    return g_compute_checksum_for_string(G_CHECKSUM_MD5, placement->str, -1);
}

char *topology_describe_names(const RedisConfig *config)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%u %s", config->db, config->master != NULL ? config->master : "");
    for (size_t i = 0; i < config->nodes.count; i++)
        g_string_append_printf(text, " %s", config->nodes.items[i].label);
    return g_string_free(text, false);
}

Topology *topology_of_ring(const char *text)
{
    Ring *ring = ring_new(text);
    if (ring == NULL)
        return NULL;
    Topology *topology = topology_new(REDIS_RING);
    topology->ring = ring;
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    for (char **line = lines + RING_FIRST_NODE_LINE; *line != NULL; line++)
        add_node(topology, g_strdelimit(*line, " ", '\0'), &(Endpoint){.host = ""}, 0);
    return topology;
}

static bool has_label(const Endpoints *nodes, const char *line)
{
    for (const Endpoint *node = nodes->items; node < nodes->items + nodes->count; node++)
        if (g_str_has_prefix(line, node->label) && line[strlen(node->label)] == ' ')
            return true;
    return false;
}

/* Such a node keeps its alias. Whether it is the same server is for its watermark to show. */
char *topology_relabel_ring(const char *text, const RedisConfig *now)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    for (size_t i = RING_FIRST_NODE_LINE; i < g_strv_length(lines); i++) {
        g_auto(GStrv) words = g_strsplit(lines[i], " ", 3);
        if (g_strv_length(words) < 3 || has_label(&now->nodes, lines[i]))
            continue;
        for (const Endpoint *node = now->nodes.items; node < now->nodes.items + now->nodes.count;
             node++) {
            g_autofree char *start = g_strconcat("\n", node->label, " ", NULL);
            if (g_strcmp0(node->alias, words[2]) == 0 && strstr(text, start) == NULL) {
                g_free(lines[i]);
                lines[i] = g_strjoin(" ", node->label, words[1], words[2], NULL);
            }
        }
    }
    return g_strjoinv("\n", lines);
}

Topology *topology_of_master(const char *name, const Endpoint *master)
{
    Topology *topology = topology_new(REDIS_SENTINEL);
    add_node(topology, name, master, 0);
    return topology;
}

/* A node is named after the first of its slots in a fixed, scattered order. That needs no memory of
 * earlier topologies, and a range of slots that moves seldom changes it. */
Topology *topology_of_slots(const Endpoint *masters, const int16_t *owners)
{
    Topology *topology = topology_new(REDIS_CLUSTER);
    topology->owners = g_new(int16_t, SLOT_COUNT);
    g_autofree uint16_t *numbers = g_new0(uint16_t, SLOT_COUNT); /* of each master, from 1 */
    for (unsigned step = 1; step <= SLOT_COUNT; step++) {
        unsigned slot = step * SLOT_STRIDE % SLOT_COUNT;
        int master = owners[slot];
        if (master != TOPOLOGY_NO_NODE && numbers[master] == 0) {
            g_autofree char *label = g_strdup_printf("shard %u", slot);
            add_node(topology, label, &masters[master], slot);
            numbers[master] = topology->nodes->len;
        }
        topology->owners[slot] = master == TOPOLOGY_NO_NODE ? master : numbers[master] - 1;
    }
    return topology;
}

Topology *topology_ref(Topology *topology)
{
    return g_atomic_rc_box_acquire(topology);
}

static void topology_clear(void *data)
{
    Topology *topology = data;
    g_array_unref(topology->nodes);
    ring_free(topology->ring);
    g_free(topology->owners);
}

void topology_unref(Topology *topology)
{
    if (topology != NULL)
        g_atomic_rc_box_release_full(topology, topology_clear);
}

bool topology_equal(const Topology *a, const Topology *b)
{
    if (topology_count(a) != topology_count(b))
        return false;
    for (size_t i = 0; i < topology_count(a); i++)
        if (!endpoint_same(&topology_node(a, i)->endpoint, &topology_node(b, i)->endpoint))
            return false;
    return a->owners == NULL || memcmp(a->owners, b->owners, SLOT_COUNT * sizeof *a->owners) == 0;
}

size_t topology_count(const Topology *topology)
{
    return topology->nodes->len;
}

const RedisNode *topology_node(const Topology *topology, size_t index)
{
    return &g_array_index(topology->nodes, RedisNode, index);
}

int topology_find(const Topology *topology, const char *label)
{
    for (size_t i = 0; i < topology_count(topology); i++)
        if (strcmp(topology_node(topology, i)->label, label) == 0)
            return (int)i;
    return TOPOLOGY_NO_NODE;
}

int topology_route(const Topology *topology, Bytes key)
{
    switch (topology->mode) {
    case REDIS_CLUSTER:
        return topology->owners[slot_of(key)];
    case REDIS_RING:
        return (int)ring_locate(topology->ring, key);
    case REDIS_ALL:
        return TOPOLOGY_EVERY_NODE;
    default:
        return 0;
    }
}

bool topology_divides_keys(const Topology *topology)
{
    return topology->mode == REDIS_CLUSTER || topology->mode == REDIS_RING;
}

void topology_slots(const Topology *topology, int index, SlotSet *slots)
{
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        slot_set_put(slots, slot, topology->owners[slot] == index);
}

char *topology_own_key(const Topology *topology, size_t index, const char *name)
{
    if (topology->mode != REDIS_CLUSTER)
        return g_strconcat(OWN_KEY_PREFIX "/", name, NULL);
    return g_strdup_printf(OWN_KEY_PREFIX "/{%u}/%s",
                           slot_tag(topology_node(topology, index)->slot), name);
}
