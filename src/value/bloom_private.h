#pragma once

#include "cachetail/value/bloom.h"

/* A filter that no running service renews is gone after this, since nothing may be feeding it. */
#define BLOOM_LIFE_MS "60000"

struct Bloom {
    char *key;
    GString *guard;
    char *beacon; /* a key that holds the layout for as long as a service feeds it */
    char layout[17];
    GChecksum *checksum;
    GString *hashes;
};

/* Runs the script, and forgets the noted keys. `arguments` ends with one whose data is NULL. */
redisReply *bloom_run(Bloom *bloom, RedisConnection *connection, const char *verb,
                      const Bytes *arguments, GError **error);
