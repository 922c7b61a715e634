/* Finds the values whose prefix a key starts with, in one look-up for each length of prefix. */
#pragma once

#include "cachetail/base/bytes.h"

typedef struct SweepIndex SweepIndex;

SweepIndex *sweep_index_new(void);
void sweep_index_free(SweepIndex *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SweepIndex, sweep_index_free)

/* Borrows both. */
void sweep_index_add(SweepIndex *index, Bytes prefix, void *value);

/* for (SweepSearch search = {.index = index, .key = key}; sweep_index_next(&search);) ...
 * The shortest prefixes come first. */
typedef struct {
    const SweepIndex *index;
    Bytes key;
    void *value;
    unsigned next_length;
    const GSList *rest;
} SweepSearch;

bool sweep_index_next(SweepSearch *search);
