/* What Redis holds under a key. The value itself is never read. */
#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/redis/node_connections.h"
#include "cachetail/redis/router.h"
#include "explainer.h"

struct Peeker {
    Router *router;
    NodeConnections *pool;
    bool has_failed;
};

Peeker *peeker_new(const RedisConfig *config)
{
    return g_memdup2(&(Peeker){router_new(config, NULL), node_connections_new(config), false},
                     sizeof(Peeker));
}

void peeker_free(Peeker *peeker)
{
    node_connections_free(peeker->pool);
    router_free(peeker->router);
    g_free(peeker);
}

static json_t *look_on(Peeker *peeker, const RedisNode *node, Bytes key, Bytes field,
                       GError **error)
{
    RedisConnection *redis = node_connections_get(peeker->pool, node, error);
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

/* With `all`, the first node that has it. */
static json_t *look(Peeker *peeker, Bytes key, Bytes field, GError **error)
{
    g_autoptr(Topology) topology = router_await(peeker->router, error);
    if (topology == NULL)
        return NULL;
    int route = topology_route(topology, key);
    if (route == TOPOLOGY_NO_NODE) {
        error_fail(error, "no node of the Redis cluster serves the key's slot");
        return NULL;
    }
    size_t last = route >= 0 ? (size_t)route : topology_count(topology) - 1;
    for (size_t i = MAX(route, 0);; i++) {
        json_t *found = look_on(peeker, topology_node(topology, i), key, field, error);
        if (found == NULL || i == last || json_is_true(json_object_get(found, "cached")))
            return found;
        json_decref(found);
    }
}

json_t *peeker_look(Peeker *peeker, json_t *result, Bytes key, Bytes field)
{
    g_autoptr(GError) error = NULL;
    json_t *found = peeker->has_failed ? NULL : look(peeker, key, field, &error);
    explain_add_error(result, error);
    peeker->has_failed = found == NULL;
    return found != NULL ? found : json_null();
}
