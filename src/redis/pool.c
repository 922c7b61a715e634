#include "cachetail/redis/pool.h"

#include "cachetail/base/clock.h"

/* A connection that rested this long may have been dropped, as Redis's `timeout` does. */
#define DOUBT_AFTER SECOND

typedef struct {
    RedisConnection *connection;
    int64_t used_at;
} Link;

static void link_free(void *data)
{
    redis_connection_free(((Link *)data)->connection);
    g_free(data);
}

struct RedisPool {
    RedisConnection *first;  /* never connected: the others are interrupted with it */
    GHashTable *connections; /* of Link, by label */
};

RedisPool *redis_pool_new(const RedisConfig *config)
{
    RedisPool *pool = g_new(RedisPool, 1);
    pool->first = redis_connection_new(config);
    pool->connections = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, link_free);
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
    Link *link = g_hash_table_lookup(pool->connections, node->label);
    if (link == NULL) {
        link = g_new(Link, 1);
        *link = (Link){redis_connection_beside(pool->first), 0};
        g_hash_table_insert(pool->connections, g_strdup(node->label), link);
    }
    int64_t now = clock_now();
    if (redis_session(link->connection) != 0 && now - link->used_at > DOUBT_AFTER)
        redis_identify(link->connection, NULL); /* it closes one that is broken */
    link->used_at = now;
    return redis_connect(link->connection, &node->endpoint, error) ? link->connection : NULL;
}
