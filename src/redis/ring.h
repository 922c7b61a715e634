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
