/* One thread's connections, one to each node that it has had to do with. */
#pragma once

#include "cachetail/redis/connection.h"
#include "cachetail/redis/topology.h"

typedef struct RedisPool RedisPool;

/* `config` must outlive it. */
RedisPool *redis_pool_new(const RedisConfig *config);
void redis_pool_free(RedisPool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RedisPool, redis_pool_free)

/* As redis_interrupt(), for all of them. */
void redis_pool_interrupt(RedisPool *pool);

/* The node's connection, connected. It lives as long as the pool. */
RedisConnection *redis_pool_connect(RedisPool *pool, const RedisNode *node, GError **error);
