/* What batch.c, which fills a batch, shares with pack.c, which turns it into records. */
#pragma once

#include "cachetail/base/message.h"
#include "cachetail/journal/batch.h"

/* Keys that differ in none of these, nor in their mapping, are packed together. */
enum {
    GROUP_HAS_FIELD = 1,
    GROUP_DELETED = 2,
    GROUPS_PER_MAPPING = 4,
};

typedef struct {
    uint32_t hash;  /* of the key alone */
    uint32_t group; /* the mapping's quark times GROUPS_PER_MAPPING, plus the flags */
    uint32_t start; /* in the text, where the field follows the key */
    uint32_t key_length;
    uint32_t field_length;
} BatchKey;

struct Batch {
    GString *text;
    BatchKey *keys;
    size_t key_count;
    size_t key_room;
    size_t sealed;     /* keys that are not in the set */
    uint32_t *slots;   /* an open-addressed set of indexes into `keys`, from 1 */
    size_t slot_count; /* in use; twice key_room are allocated */

    GPtrArray *sweeps;     /* of Pb__Sweep */
    GHashTable *sweep_set; /* of GString: each of them packed, without its reason */
    GString *packed_sweep;
    size_t sweep_size;
};
