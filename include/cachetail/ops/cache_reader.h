/* Reads keys from every node of a Redis of any kind, for one thread. */
#pragma once

#include "cachetail/redis/connection.h"

typedef struct CacheReader CacheReader;

/* Not yet connected. `config` must outlive it. */
CacheReader *cache_reader_new(const RedisConfig *config);
void cache_reader_free(CacheReader *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CacheReader, cache_reader_free)

/* As redis_interrupt(). */
void cache_reader_interrupt(CacheReader *cache);

typedef struct {
    uint64_t seen;
    uint64_t total; /* 0 where DBSIZE is denied */
    bool is_whole;
} ScanExtent;

/* Visits about `most` keys, from each node in proportion to its size. One may come twice. */
bool cache_reader_scan(CacheReader *cache, uint64_t most, void (*visit)(Bytes key, void *data),
                       void *data, ScanExtent *extent, GError **error);

/* Sends `command`, which has one %b, for each key. The array owns a redisReply for each, or NULL
 * if Redis refused it. */
GPtrArray *cache_reader_ask(CacheReader *cache, const char *command, const Bytes *keys,
                            size_t count, GError **error);

/* How many items a page of HSCAN, SSCAN or ZSCAN has, in its element[1]. Accepts any reply, or
 * NULL. */
size_t redis_count_scanned(const redisReply *reply);
