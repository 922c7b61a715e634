#include "cachetail/redis/cluster.h"

#include "cachetail/base/error.h"
#include "cachetail/redis/guard.h"

#include <stdlib.h>

static bool is_number(const redisReply *reply, long long limit)
{
    return reply->type == REDIS_REPLY_INTEGER && reply->integer >= 0 && reply->integer < limit;
}

/* Is it [first slot, last slot, [host, port, ...], ...], with an address that can be used? */
static bool is_served_range(const redisReply *range)
{
    if (range->elements < 3 || !is_number(range->element[0], SLOT_COUNT) ||
        !is_number(range->element[1], SLOT_COUNT) ||
        range->element[0]->integer > range->element[1]->integer)
        return false;
    const redisReply *master = range->element[2];
    return master->elements >= 2 && is_number(master->element[1], 65536) &&
           master->element[1]->integer > 0 && g_strcmp0(master->element[0]->str, "?") != 0;
}

/* A node that names no host means the one by which it was reached. The result borrows its host. */
static Endpoint address_named(char *host, unsigned port, const RedisConnection *asked)
{
    bool named = host != NULL && host[0] != '\0' && host[0] != '/';
    return (Endpoint){.host = named ? host : redis_endpoint(asked)->host, .port = port};
}

static int16_t index_master(GArray *masters, const redisReply *master, const RedisConnection *asked)
{
    Endpoint endpoint = address_named(master->element[0]->str, master->element[1]->integer, asked);
    for (unsigned index = 0; index < masters->len; index++)
        if (endpoint_same(&g_array_index(masters, Endpoint, index), &endpoint))
            return (int16_t)index;
    g_array_append_val(masters, endpoint);
    return (int16_t)(masters->len - 1);
}

static Topology *read_slots(const redisReply *ranges, const RedisConnection *asked, GError **error)
{
    g_autoptr(GArray) masters = g_array_new(false, false, sizeof(Endpoint));
    g_autofree int16_t *owners = g_new(int16_t, SLOT_COUNT);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        owners[slot] = TOPOLOGY_NO_NODE;
    for (size_t i = 0; i < MIN(ranges->elements, SLOT_COUNT); i++) {
        const redisReply *range = ranges->element[i];
        if (!is_served_range(range))
            continue;
        int16_t master = index_master(masters, range->element[2], asked);
        for (long long slot = range->element[0]->integer; slot <= range->element[1]->integer;
             slot++)
            owners[slot] = master;
    }
    if (masters->len > 0)
        return topology_of_slots((const Endpoint *)masters->data, owners);
    error_fail(error, "Redis %s: it knows no node that serves a slot; is the cluster set up?",
               redis_endpoint(asked)->label);
    return NULL;
}

Topology *cluster_discover(RedisConnection *connection, const Endpoint *endpoint, bool *healthy,
                           GError **error)
{
    if (!redis_connect_any_role(connection, endpoint, error))
        return NULL;
    g_autoptr(redisReply) ranges = redis_call(connection, error, "CLUSTER SLOTS");
    if (ranges == NULL)
        return NULL;
    g_autoptr(redisReply) info = redis_call(connection, NULL, "CLUSTER INFO");
    *healthy = info == NULL || info->str == NULL || strstr(info->str, "cluster_state:fail") == NULL;
    return read_slots(ranges, connection, error);
}

/* "5", "0-5460", "[93->-NODE]" for a slot that is leaving, or "[93-<-NODE]" for one arriving. */
static void read_slot_word(const char *word, ClusterHolding *holding)
{
    char *rest = NULL;
    bool open = word[0] == '[';
    unsigned long first = strtoul(word + open, &rest, 10);
    if (rest == word + open || first >= SLOT_COUNT)
        return;
    if (open) {
        if (g_str_has_prefix(rest, "->-"))
            slot_set_put(&holding->leaving, first, true);
        return;
    }
    unsigned long last = *rest == '-' ? strtoul(rest + 1, NULL, 10) : first;
    for (unsigned long slot = first; slot <= last && slot < SLOT_COUNT; slot++)
        slot_set_put(&holding->owned, slot, true);
}

/* The words of a line of CLUSTER NODES. */
enum {
    FLAGS = 2,
    EPOCH = 6,
    FIRST_SLOT = 8
};

/* Whether the word is a slot that is leaving for a node which `lines` show with no slot. */
static bool leaves_for_newcomer(const char *word, char **lines)
{
    const char *arrow = strstr(word, "->-");
    if (arrow == NULL)
        return false;
    g_autofree char *id = g_strndup(arrow + 3, strcspn(arrow + 3, "]"));
    while (*lines != NULL && !g_str_has_prefix(*lines, id))
        lines++;
    g_auto(GStrv) words = g_strsplit(*lines != NULL ? *lines : "", " ", 0);
    return g_strv_length(words) <= FIRST_SLOT;
}

bool cluster_holding(RedisConnection *connection, ClusterHolding *holding, GError **error)
{
    g_autoptr(redisReply) reply = redis_call(connection, error, "CLUSTER NODES");
    if (reply == NULL)
        return false;
    g_auto(GStrv) lines = g_strsplit(reply->str != NULL ? reply->str : "", "\n", 0);
    for (char **line = lines; *line != NULL; line++) {
        g_auto(GStrv) words = g_strsplit(*line, " ", 0);
        if (g_strv_length(words) < FIRST_SLOT || strstr(words[FLAGS], "myself") == NULL)
            continue;
        *holding = (ClusterHolding){.epoch = g_ascii_strtoull(words[EPOCH], NULL, 10)};
        for (char **word = words + FIRST_SLOT; *word != NULL; word++) {
            read_slot_word(*word, holding);
            holding->feeds_newcomer |= leaves_for_newcomer(*word, lines);
        }
        return true;
    }
    return error_fail(error, "Redis %s: CLUSTER NODES does not list the node itself",
                      redis_endpoint(connection)->label);
}

bool cluster_is_at_rest(const RedisConnection *other, const Topology *topology)
{
    g_autoptr(RedisConnection) connection = redis_connection_beside(other);
    for (size_t i = 0; i < topology_count(topology); i++) {
        ClusterHolding holding;
        SlotSet expected;
        topology_slots(topology, (int)i, &expected);
        if (!redis_connect(connection, &topology_node(topology, i)->endpoint, NULL) ||
            !cluster_holding(connection, &holding, NULL) ||
            memcmp(&holding.owned, &expected, sizeof expected) != 0 ||
            !slot_set_is_empty(&holding.leaving))
            return false;
    }
    return true;
}

bool cluster_follow(const RedisConnection *source, const char *redirect, RedisConnection *target,
                    GError **error)
{
    const char *space = strrchr(redirect, ' ');
    const char *colon = strrchr(redirect, ':');
    guint64 port = 0;
    if (space == NULL || colon == NULL || colon < space ||
        !g_ascii_string_to_unsigned(colon + 1, 10, 1, 65535, &port, NULL))
        return error_fail(error, "Redis %s: cannot follow \"%s\"", redis_endpoint(source)->label,
                          redirect);
    g_autofree char *host = g_strndup(space + 1, colon - space - 1);
    Endpoint endpoint = address_named(host, port, source);
    return redis_connect(target, &endpoint, error);
}

/* A redirect gives the address that clients should use, which CLUSTER NODES may not. */
bool cluster_connect_importer(RedisConnection *source, unsigned slot, RedisConnection *target,
                              GError **error)
{
    redis_queue(source, "UNLINK " OWN_KEY_PREFIX "/{%u}/absent", slot_tag(slot));
    g_autoptr(redisReply) reply = redis_read(source, error);
    if (reply == NULL)
        return false;
    bool failed = reply->type == REDIS_REPLY_ERROR;
    if (failed && redis_classify(reply->str) == REDIS_FAULT_ASK)
        return cluster_follow(source, reply->str, target, error);
    return error_fail(error, "Redis %s: slot %u was migrating, and now: %s",
                      redis_endpoint(source)->label, slot, failed ? reply->str : "it has stayed");
}
