#include "cachetail/redis/pool.h"

struct RedisPool {
    RedisConnection *first;  /* never connected: the others are interrupted with it */
    GHashTable *connections; /* by label */
};

RedisPool *redis_pool_new(const RedisConfig *config)
{
    RedisPool *pool = g_new(RedisPool, 1);
    pool->first = redis_connection_new(config);
    pool->connections = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                              (GDestroyNotify)redis_connection_free);
    return pool;
}

void redis_pool_free(RedisPool *pool)
{
    if (pool == NULL)
        return;
    g_hash_table_unref(pool->connections);
    redis_connection_free(pool->first);
    g_free(pool);
}

void redis_pool_interrupt(RedisPool *pool)
{
    redis_interrupt(pool->first);
}

RedisConnection *redis_pool_connect(RedisPool *pool, const RedisNode *node, GError **error)
{
    RedisConnection *connection = g_hash_table_lookup(pool->connections, node->label);
    if (connection == NULL) {
        connection = redis_connection_beside(pool->first);
        g_hash_table_insert(pool->connections, g_strdup(node->label), connection);
    }
    return redis_connect(connection, &node->endpoint, error) ? connection : NULL;
}
