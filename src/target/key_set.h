/* Some of a record's keys, by their place in it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    size_t count;
    uint8_t bits[];
} KeySet;

/* For a record of `keys` keys. Free it with g_free(). */
static inline KeySet *key_set_new(size_t keys)
{
    return g_malloc0(sizeof(KeySet) + keys / 8 + 1);
}

static inline KeySet *key_set_new_full(size_t keys)
{
    KeySet *set = key_set_new(keys);
    memset(set->bits, 0xff, keys / 8 + 1);
    set->count = keys;
    return set;
}

static inline bool key_set_has(const KeySet *set, size_t place)
{
    return set->bits[place / 8] >> place % 8 & 1;
}

/* The key must not be in the set. */
static inline void key_set_add(KeySet *set, size_t place)
{
    set->bits[place / 8] |= 1U << place % 8;
    set->count++;
}

/* The key must be in the set. */
static inline void key_set_remove(KeySet *set, size_t place)
{
    set->bits[place / 8] &= ~(1U << place % 8);
    set->count--;
}
