#include "cachetail/ops/cache_reader.h"

#include "cachetail/redis/node_connections.h"
#include "cachetail/redis/router.h"
#include "cachetail/redis/scan.h"

#define PIPELINE 1000
/* A page of a table that has just been emptied has few keys. A sample ends all the same. */
#define FEWEST_KEYS_A_PAGE 100

struct CacheReader {
    const RedisConfig *config;
    NodeConnections *connections;
    Topology *topology; /* NULL until it is needed */
};

CacheReader *cache_reader_new(const RedisConfig *config)
{
    CacheReader *cache = g_new(CacheReader, 1);
    *cache = (CacheReader){config, .connections = node_connections_new(config)};
    return cache;
}

void cache_reader_free(CacheReader *cache)
{
    if (cache == NULL)
        return;
    node_connections_free(cache->connections);
    topology_unref(cache->topology);
    g_free(cache);
}

void cache_reader_interrupt(CacheReader *cache)
{
    node_connections_interrupt(cache->connections);
}

static bool find_nodes(CacheReader *cache, GError **error)
{
    g_autoptr(Router) router = router_new(cache->config, NULL);
    topology_unref(cache->topology);
    cache->topology = router_await(router, error);
    return cache->topology != NULL;
}

static RedisConnection *connect_to(CacheReader *cache, size_t node, GError **error)
{
    return node_connections_get(cache->connections, topology_node(cache->topology, node), error);
}

/* Leaves *total at 0 unless every node tells its size. */
static bool count_keys(CacheReader *cache, uint64_t *sizes, uint64_t *total, GError **error)
{
    bool is_known = true;
    for (size_t node = 0; node < topology_count(cache->topology); node++) {
        RedisConnection *connection = connect_to(cache, node, error);
        if (connection == NULL)
            return false;
        g_autoptr(redisReply) size = redis_call(connection, NULL, "DBSIZE");
        is_known &= size != NULL;
        *total += sizes[node] = size != NULL ? (uint64_t)size->integer : 0;
    }
    *total = is_known ? *total : 0;
    return true;
}

bool cache_reader_scan(CacheReader *cache, uint64_t most, void (*visit)(Bytes key, void *data),
                       void *data, ScanExtent *extent, GError **error)
{
    *extent = (ScanExtent){.is_whole = true};
    if (!find_nodes(cache, error))
        return false;
    size_t nodes = topology_count(cache->topology);
    g_autofree uint64_t *sizes = g_new0(uint64_t, nodes);
    if (!count_keys(cache, sizes, &extent->total, error))
        return false;
    for (size_t node = 0; node < nodes; node++) {
        double share =
            extent->total > 0 ? (double)sizes[node] / (double)extent->total : 1.0 / (double)nodes;
        double left = share * (double)most;
        if (extent->total > 0 && extent->total <= most)
            left = (double)most;
        RedisConnection *connection = connect_to(cache, node, error);
        RedisScan scan = {0};
        do {
            g_autofree ScanPage *page =
                connection != NULL ? redis_scan_page(connection, &scan, NULL, error) : NULL;
            if (page == NULL)
                return false;
            for (size_t i = 0; i < page->count; i++)
                visit(page->names[i], data);
            extent->seen += page->count;
            left -= (double)MAX(page->count, FEWEST_KEYS_A_PAGE);
        } while (scan.cursor != 0 && left >= 0);
        extent->is_whole &= scan.cursor == 0;
    }
    return true;
}

size_t redis_count_scanned(const redisReply *reply)
{
    return reply != NULL && reply->elements == 2 ? reply->element[1]->elements : 0;
}

/* What each command of ours answers for a key that the node lacks. */
static bool says_absent(const redisReply *reply)
{
    if (reply == NULL)
        return true;
    if (reply->type == REDIS_REPLY_ARRAY)
        return redis_count_scanned(reply) == 0;
    if (reply->type == REDIS_REPLY_INTEGER)
        return reply->integer == 0 || reply->integer == -2;
    return reply->len == 0 ||
           (reply->type == REDIS_REPLY_STATUS && g_str_equal(reply->str, "none"));
}

static bool ask_node(CacheReader *cache, size_t node, const char *command, const Bytes *keys,
                     size_t count, void **replies, GError **error)
{
    size_t asked[PIPELINE], pending = 0;
    for (size_t i = 0; i < count; i++) {
        int route = topology_route(cache->topology, keys[i]);
        if (route == (int)node || (route == TOPOLOGY_EVERY_NODE && says_absent(replies[i])))
            asked[pending++] = i;
    }
    RedisConnection *connection = pending > 0 ? connect_to(cache, node, error) : NULL;
    if (connection == NULL)
        return pending == 0;
    for (size_t i = 0; i < pending; i++)
        redis_queue(connection, command, keys[asked[i]].data, keys[asked[i]].len);
    for (size_t i = 0; i < pending; i++) {
        g_autoptr(redisReply) reply = redis_read(connection, error);
        if (reply == NULL)
            return false;
        freeReplyObject(replies[asked[i]]);
        replies[asked[i]] = reply->type != REDIS_REPLY_ERROR ? g_steal_pointer(&reply) : NULL;
    }
    return true;
}

GPtrArray *cache_reader_ask(CacheReader *cache, const char *command, const Bytes *keys,
                            size_t count, GError **error)
{
    if (cache->topology == NULL && !find_nodes(cache, error))
        return NULL;
    g_autoptr(GPtrArray) replies = g_ptr_array_new_with_free_func(freeReplyObject);
    g_ptr_array_set_size(replies, (int)count);
    for (size_t start = 0; start < count; start += PIPELINE)
        for (size_t node = 0; node < topology_count(cache->topology); node++)
            if (!ask_node(cache, node, command, keys + start, MIN(count - start, PIPELINE),
                          replies->pdata + start, error))
                return NULL;
    return g_steal_pointer(&replies);
}
