/* Some of a record's keys, by their place in it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    size_t count;
    uint8_t bits[];
} KeyBits;

/* For a record of `keys` keys. Free it with g_free(). */
static inline KeyBits *key_bits_new(size_t keys)
{
    return g_malloc0(sizeof(KeyBits) + keys / 8 + 1);
}

static inline KeyBits *key_bits_new_full(size_t keys)
{
    KeyBits *set = key_bits_new(keys);
    memset(set->bits, 0xff, keys / 8 + 1);
    set->count = keys;
    return set;
}

static inline bool key_bits_has(const KeyBits *set, size_t place)
{
    return set->bits[place / 8] >> place % 8 & 1;
}

/* The key must not be in the set. */
static inline void key_bits_add(KeyBits *set, size_t place)
{
    set->bits[place / 8] |= 1U << place % 8;
    set->count++;
}

/* The key must be in the set. */
static inline void key_bits_remove(KeyBits *set, size_t place)
{
    set->bits[place / 8] &= ~(1U << place % 8);
    set->count--;
}
