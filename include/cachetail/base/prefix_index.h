/* Finds the values whose prefix a key starts with, in one look-up for each length of prefix. */
#pragma once

#include "cachetail/base/bytes.h"

typedef struct PrefixIndex PrefixIndex;

PrefixIndex *prefix_index_new(void);
void prefix_index_free(PrefixIndex *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PrefixIndex, prefix_index_free)

/* Borrows both. */
void prefix_index_add(PrefixIndex *index, Bytes prefix, void *value);

/* for (PrefixSearch search = {.index = index, .key = key}; prefix_index_next(&search);) ...
 * The shortest prefixes come first. */
typedef struct {
    const PrefixIndex *index;
    Bytes key;
    void *value;
    unsigned next_length;
    const GSList *rest;
} PrefixSearch;

bool prefix_index_next(PrefixSearch *search);
