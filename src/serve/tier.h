/* Values kept in the process, within a budget. Whoever fills it must drop what Redis says has
 * changed. */
#pragma once

#include "ask.h"

typedef struct Tier Tier;

Tier *tier_new(size_t budget);
void tier_free(Tier *tier);

/* The answer lasts until the tier is next changed. */
bool tier_find(Tier *tier, Bytes key, int64_t now, Answer *answer, Owner **owner);

/* Notes a read of a key that was not found. True if it was also read a short while ago. */
bool tier_wants(Tier *tier, Bytes key);

/* In two steps, so that a drop between them wins: it is not found until it has been confirmed. */
void tier_put(Tier *tier, Bytes key, Answer answer, Owner *owner);
void tier_confirm(Tier *tier, Bytes key, int64_t expiry);

void tier_drop(Tier *tier, Bytes key);
void tier_clear(Tier *tier);

size_t tier_count(const Tier *tier);
size_t tier_bytes(const Tier *tier);
