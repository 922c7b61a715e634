/* A set of keys, which it copies and numbers from 0 in the order in which they came. Nothing that a
 * caller sees depends on the hash. It holds up to 60 million keys, and 4 GB of them. */
#pragma once

#include "cachetail/base/bytes.h"

/* Two members are the same only if all three parts are. */
typedef struct {
    Bytes key;
    Bytes field;
    uint32_t tag;
} KeyMember;

/* Zeroed, it is empty. */
typedef struct {
    size_t count;

    /* Private. */
    GString *text;
    struct StoredKey *stored;
    size_t room;       /* of `stored` */
    size_t sealed;     /* how many members, from the first, are not in `slots` */
    uint32_t *slots;   /* open-addressed */
    size_t slot_count; /* in use; twice `room` are allocated */
} KeySet;

/* Empties it, and keeps its memory. The cost does not depend on what it once held. */
void key_set_reset(KeySet *set);
void key_set_clear(KeySet *set);

/* Return the number, which is an old one if the set has the member. They allocate only when the set
 * outgrows its largest size so far. A bare key has an empty field, and the tag 0. */
size_t key_set_add(KeySet *set, Bytes key);
size_t key_set_add_member(KeySet *set, const KeyMember *member);

/* A bare key's number, or SIZE_MAX. */
size_t key_set_find(const KeySet *set, Bytes key);

/* The bytes last until the next member is added. */
Bytes key_set_at(const KeySet *set, size_t number);
KeyMember key_set_member(const KeySet *set, size_t number);

/* The members so far keep their numbers, but are no longer found, and so can be added again. */
void key_set_seal(KeySet *set);

/* Only of a sealed member. */
void key_set_retag(KeySet *set, size_t number, uint32_t tag);

/* The bytes of all keys and fields together. */
size_t key_set_text_size(const KeySet *set);
