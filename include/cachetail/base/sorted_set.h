/* A set of texts in the order of their bytes. It copies them, at a cost of about six bytes each
 * beyond their own, and gives memory back as they leave. */
#pragma once

#include "cachetail/base/bytes.h"

/* Zeroed, it is empty. */
typedef struct {
    size_t count;
    size_t memory;    /* in bytes */
    GPtrArray *pages; /* private */
} SortedSet;

void sorted_set_clear(SortedSet *set);

/* Both return whether the set has changed. `text` must not lie in it. */
bool sorted_set_add(SortedSet *set, Bytes text);
bool sorted_set_remove(SortedSet *set, Bytes text);

/* for (SortedWalk walk = sorted_set_walk(set, prefix); sorted_set_next(&walk);) use(walk.text);
 * visits the texts that start with `prefix`. The set must not change meanwhile. */
typedef struct {
    const SortedSet *set;
    Bytes prefix;
    Bytes text;
    size_t page;
    size_t offset;
} SortedWalk;

SortedWalk sorted_set_walk(const SortedSet *set, Bytes prefix);
bool sorted_set_next(SortedWalk *walk);
