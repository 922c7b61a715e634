#include "explain_cache.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/redis/node_connections.h"
#include "cachetail/redis/router.h"

struct CacheProbe {
    Router *router;
    NodeConnections *connections;
    bool has_failed;
};

CacheProbe *cache_probe_new(const RedisConfig *config)
{
    return g_memdup2(&(CacheProbe){router_new(config, NULL), node_connections_new(config), false},
                     sizeof(CacheProbe));
}

void cache_probe_free(CacheProbe *cache)
{
    node_connections_free(cache->connections);
    router_free(cache->router);
    g_free(cache);
}

static json_t *look_on(CacheProbe *cache, const RedisNode *node, Bytes key, Bytes field,
                       GError **error)
{
    RedisConnection *redis = node_connections_get(cache->connections, node, error);
    g_autoptr(redisReply) type =
        redis != NULL ? redis_call(redis, error, "TYPE %b", key.data, key.len) : NULL;
    g_autoptr(redisReply) ttl =
        type != NULL ? redis_call(redis, error, "PTTL %b", key.data, key.len) : NULL;
    if (ttl == NULL)
        return NULL;
    bool cached = g_strcmp0(type->str, "none") != 0;
    if (field.data != NULL && g_strcmp0(type->str, "hash") == 0) {
        g_autoptr(redisReply) has =
            redis_call(redis, error, "HEXISTS %b %b", key.data, key.len, field.data, field.len);
        if (has == NULL)
            return NULL;
        cached = has->integer > 0;
    }
    int64_t left = MIN(ttl->integer, NEVER / MILLISECOND);
    return json_pack("{sb so so so}", "cached", cached, "node", jsonify_text(node->endpoint.label),
                     "type", jsonify_text(cached ? type->str : NULL), "ttl",
                     cached && left >= 0 ? jsonify_seconds(left * MILLISECOND) : json_null());
}

/* If the key goes to every node, this gives the first that has it. */
static json_t *look(CacheProbe *cache, Bytes key, Bytes field, GError **error)
{
    g_autoptr(Topology) topology = router_await(cache->router, error);
    if (topology == NULL)
        return NULL;
    int route = topology_route(topology, key);
    if (route == TOPOLOGY_NO_NODE) {
        error_fail(error, "no node of the Redis cluster serves the key's slot");
        return NULL;
    }
    size_t last = route >= 0 ? (size_t)route : topology_count(topology) - 1;
    for (size_t i = MAX(route, 0);; i++) {
        json_t *found = look_on(cache, topology_node(topology, i), key, field, error);
        if (found == NULL || i == last || json_is_true(json_object_get(found, "cached")))
            return found;
        json_decref(found);
    }
}

json_t *cache_probe_look(CacheProbe *cache, json_t *result, Bytes key, Bytes field)
{
    g_autoptr(GError) error = NULL;
    json_t *found = cache->has_failed ? NULL : look(cache, key, field, &error);
    explain_add_error(result, error);
    cache->has_failed = found == NULL;
    return found != NULL ? found : json_null();
}
