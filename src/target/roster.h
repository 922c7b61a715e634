/* What is remembered of the letters for keys: never the key, and about 17 bytes of each, since keys
 * that failed together share the rest. No I/O. */
#pragma once

#include "cachetail/base/digest.h"

typedef struct Roster Roster;

typedef struct {
    int64_t offset;
    int64_t first_failed;
    uint32_t attempts;
    GQuark mapping;
} Story;

Roster *roster_new(void);
void roster_free(Roster *roster);

/* NULL if there is no such letter. It lasts until the roster is next changed. */
const Story *roster_find(const Roster *roster, Digest letter);
void roster_put(Roster *roster, Digest letter, Story story);
void roster_remove(Roster *roster, Digest letter);

size_t roster_count(const Roster *roster);

/* From the quark of each mapping that has letters to how many, both stored in the pointers. */
GHashTable *roster_counts(const Roster *roster);
