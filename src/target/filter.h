/* What a record means for a mapping's Bloom filter: its keys are added, and a sweep drops it. */
#pragma once

#include "cachetail/journal/record.h"
#include "cachetail/redis/invalidate.h"

bool filter_is_concerned(const Pb__Record *record, const Mapping *mapping);

/* A filter that Redis will not let it add to is dropped. False if it could do neither. */
bool filter_feed(const Config *config, const Pb__Record *record, const Mapping *mapping,
                 RedisConnection *connection, Invalidator *invalidator, GError **error);
