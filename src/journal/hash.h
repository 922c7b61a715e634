/* MurmurHash2 as Kafka's default partitioner has it. It places keys, so it can never change. */
#pragma once

#include "cachetail/base/bytes.h"

static inline uint32_t hash_bytes(Bytes bytes)
{
    const uint32_t factor = 0x5bd1e995;
    uint32_t hash = 0x9747b28c ^ (uint32_t)bytes.len;
    size_t at = 0;
    for (; bytes.len - at >= 4; at += 4) {
        uint32_t word;
        memcpy(&word, bytes.data + at, 4);
        word = GUINT32_FROM_LE(word) * factor;
        hash = hash * factor ^ (word ^ word >> 24) * factor;
    }
    if (at < bytes.len) {
        for (unsigned shift = 0; at < bytes.len; at++, shift += 8)
            hash ^= (uint32_t)bytes.data[at] << shift;
        hash *= factor;
    }
    hash = (hash ^ hash >> 13) * factor;
    return hash ^ hash >> 15;
}

static inline unsigned hash_partition(uint32_t hash, unsigned partitions)
{
    return (hash & INT32_MAX) % partitions;
}
