/* A consistent-hash ring that places every key where twemproxy's ketama does. Immutable. */
#pragma once

#include "cachetail/base/bytes.h"
#include "cachetail/config/config.h"

typedef struct Ring Ring;

/* A text's lines are the hash, the hash tag, and then "LABEL WEIGHT NAME" for each node, with
 * C's escapes. */
#define RING_FIRST_NODE_LINE 2

char *ring_describe(const RedisConfig *config);

/* NULL if the text is malformed. */
Ring *ring_new(const char *text);
void ring_free(Ring *ring);

/* A node's place in the text. */
unsigned ring_locate(const Ring *ring, Bytes key);
