/* Some of a record's keys, by their place in it. Free one with g_free(). */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    size_t size;  /* how many keys the record has */
    size_t count; /* how many of them are in the mask */
    uint8_t bits[];
} KeyMask;

static inline size_t key_mask_bytes(size_t size)
{
    return size / 8 + 1;
}

static inline KeyMask *key_mask_new(size_t size)
{
    KeyMask *mask = g_malloc0(sizeof(KeyMask) + key_mask_bytes(size));
    mask->size = size;
    return mask;
}

static inline KeyMask *key_mask_new_full(size_t size)
{
    KeyMask *mask = key_mask_new(size);
    memset(mask->bits, 0xff, key_mask_bytes(size));
    mask->count = size;
    return mask;
}

static inline KeyMask *key_mask_copy(const KeyMask *mask)
{
    return g_memdup2(mask, sizeof(KeyMask) + key_mask_bytes(mask->size));
}

static inline bool key_mask_has(const KeyMask *mask, size_t place)
{
    return (mask->bits[place / 8] & (1U << (place % 8))) != 0;
}

/* The key must not be in the mask. */
static inline void key_mask_add(KeyMask *mask, size_t place)
{
    mask->bits[place / 8] |= 1U << (place % 8);
    mask->count++;
}

/* The key must be in the mask. */
static inline void key_mask_remove(KeyMask *mask, size_t place)
{
    mask->bits[place / 8] &= ~(1U << (place % 8));
    mask->count--;
}

/* Every key of `part` must be in the mask. */
static inline void key_mask_subtract(KeyMask *mask, const KeyMask *part)
{
    for (size_t i = 0; i < key_mask_bytes(mask->size); i++)
        mask->bits[i] &= ~part->bits[i];
    mask->count -= part->count;
}
