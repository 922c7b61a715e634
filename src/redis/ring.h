/* A consistent-hash ring that places every key where twemproxy's ketama does. Immutable. */
#pragma once

#include "cachetail/base/bytes.h"
#include "cachetail/config/config.h"

typedef struct Ring Ring;

/* `config` must outlive it. */
Ring *ring_new(const RedisConfig *config);
void ring_free(Ring *ring);

/* An index into config->nodes. */
unsigned ring_locate(const Ring *ring, Bytes key);

typedef uint32_t (*RingHash)(Bytes key);

/* By twemproxy's name for it, which the configuration has checked. */
RingHash ring_hash_find(const char *name);

/* The four little-endian words of an MD5 digest. */
void ring_hash_md5_words(Bytes bytes, uint32_t words[4]);
