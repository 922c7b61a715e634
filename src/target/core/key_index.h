/* The names that one Redis node has of one template: its keys, and their guards. It may hold names
 * that are gone. Of a template without {*} it holds only those that are not in folded form. */
#pragma once

#include "cachetail/base/sorted_set.h"
#include "cachetail/mapping/filing.h"

/* It is empty once it is given its first two members. */
typedef struct {
    const Filing *filing;
    Folding folding;
    SortedSet entries; /* private */
} KeyIndex;

/* Both take any name. The first returns whether it is one of those that the index holds. */
bool key_index_add(KeyIndex *index, Bytes name);
void key_index_remove(KeyIndex *index, Bytes name);

typedef void KeyVisitor(void *data, Bytes key);

/* Visits the keys that a sweep takes, some perhaps twice. False, with none visited, if that means
 * looking at more than `most`. */
bool key_index_find(const KeyIndex *index, const KeyOwner *keys, size_t most, KeyVisitor *visit,
                    void *data);

/* Visits the other keys that are like `key` under a folding, which the index's must include. */
void key_index_find_spellings(const KeyIndex *index, Bytes key, Folding folding, KeyVisitor *visit,
                              void *data);
