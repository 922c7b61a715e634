/* The hash slots of Redis Cluster. */
#pragma once

#include "cachetail/base/bytes.h"

#define SLOT_COUNT 16384

typedef struct {
    uint8_t bits[SLOT_COUNT / 8];
} SlotSet;

static inline bool slot_set_has(const SlotSet *set, unsigned slot)
{
    return (set->bits[slot / 8] >> slot % 8 & 1) != 0;
}

static inline void slot_set_put(SlotSet *set, unsigned slot, bool member)
{
    set->bits[slot / 8] = (set->bits[slot / 8] & ~(1U << slot % 8)) | (unsigned)member << slot % 8;
}

/* The slots from 0 up to, not including, `count`. */
SlotSet slot_set_first(unsigned count);

bool slot_set_is_empty(const SlotSet *set);
bool slot_set_overlaps(const SlotSet *a, const SlotSet *b);
void slot_set_unite(SlotSet *set, const SlotSet *other);
void slot_set_intersect(SlotSet *set, const SlotSet *other);
void slot_set_subtract(SlotSet *set, const SlotSet *other);

unsigned slot_of(Bytes key);

/* What lies between the first `marks[0]` and the next `marks[1]`, or the whole key if that is
 * nothing. A cluster's marks are "{}". */
Bytes slot_hashed_part(Bytes key, const char *marks);

/* CRC-16/XMODEM, in the low 16 bits. twemproxy keeps what is shifted above them. */
uint32_t slot_crc(Bytes bytes);

/* The lowest number above 0 whose decimal digits hash to this slot. */
unsigned slot_tag(unsigned slot);
