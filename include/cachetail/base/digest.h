/* Remembers a number for each of millions of names, in about 17 bytes each, without the names. */
#pragma once

#include "cachetail/base/bytes.h"

/* 71 bits of a hash whose key is the process's secret, so nobody can choose names that collide.
 * Among a million names, two do by chance once in five billion runs. */
typedef struct {
    uint64_t bits;
    uint8_t shard;
} Digest;

/* The same bytes with another `salt` count as another name. */
Digest digest_of(Bytes name, uint64_t salt);

typedef struct DigestMap DigestMap;

DigestMap *digest_map_new(void);
void digest_map_free(DigestMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DigestMap, digest_map_free)

/* NULL if it is not there. The pointer lasts until the map is next changed. */
const uint32_t *digest_map_find(const DigestMap *map, Digest digest);
void digest_map_put(DigestMap *map, Digest digest, uint32_t value);

/* It need not be there. Memory is given back as the map empties. */
void digest_map_remove(DigestMap *map, Digest digest);
size_t digest_map_count(const DigestMap *map);
