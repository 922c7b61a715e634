#include "cachetail/redis/slot.h"

uint32_t slot_crc(Bytes bytes)
{
    uint32_t crc = 0;
    for (size_t i = 0; i < bytes.len; i++) {
        /* The polynomial x^16 + x^12 + x^5 + 1 is sparse enough to need no table. */
        uint32_t top = (crc >> 8 ^ bytes.data[i]) & 0xff;
        top ^= top >> 4;
        crc = crc << 8 ^ ((top << 12 ^ top << 5 ^ top) & 0xffff);
    }
    return crc;
}

Bytes slot_hashed_part(Bytes key, const char *marks)
{
    const uint8_t *open = key.len > 0 ? memchr(key.data, marks[0], key.len) : NULL;
    if (open == NULL)
        return key;
    const uint8_t *start = open + 1;
    const uint8_t *close = memchr(start, marks[1], key.data + key.len - start);
    return close != NULL && close > start ? bytes_of(start, close - start) : key;
}

unsigned slot_of(Bytes key)
{
    return slot_crc(slot_hashed_part(key, "{}")) % SLOT_COUNT;
}

static void *find_tags(void *data)
{
    uint32_t *tags = data;
    for (uint32_t number = 1, found = 0; found < SLOT_COUNT; number++) {
        char text[10];
        size_t start = sizeof text;
        for (uint32_t rest = number; rest > 0; rest /= 10)
            text[--start] = (char)('0' + rest % 10);
        uint32_t *tag = &tags[slot_of(bytes_of(text + start, sizeof text - start))];
        if (*tag == 0) {
            *tag = number;
            found++;
        }
    }
    return tags;
}

unsigned slot_tag(unsigned slot)
{
    static GOnce once = G_ONCE_INIT;
    static uint32_t tags[SLOT_COUNT];
    g_once(&once, find_tags, tags);
    return tags[slot];
}

SlotSet slot_set_first(unsigned count)
{
    SlotSet set = {0};
    memset(set.bits, 0xff, count / 8);
    for (unsigned slot = count / 8 * 8; slot < count; slot++)
        slot_set_put(&set, slot, true);
    return set;
}

bool slot_set_is_empty(const SlotSet *set)
{
    static const SlotSet empty;
    return memcmp(set, &empty, sizeof empty) == 0;
}

void slot_set_unite(SlotSet *restrict set, const SlotSet *restrict other)
{
    for (size_t i = 0; i < sizeof set->bits; i++)
        set->bits[i] |= other->bits[i];
}

void slot_set_intersect(SlotSet *restrict set, const SlotSet *restrict other)
{
    for (size_t i = 0; i < sizeof set->bits; i++)
        set->bits[i] &= other->bits[i];
}

void slot_set_subtract(SlotSet *restrict set, const SlotSet *restrict other)
{
    for (size_t i = 0; i < sizeof set->bits; i++)
        set->bits[i] &= ~other->bits[i];
}

bool slot_set_overlaps(const SlotSet *a, const SlotSet *b)
{
    uint8_t common = 0;
    for (size_t i = 0; i < sizeof a->bits; i++)
        common |= a->bits[i] & b->bits[i];
    return common != 0;
}
