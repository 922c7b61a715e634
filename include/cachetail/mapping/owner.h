/* Which keys a mapping owns: those that fit one of its shapes, are not spared, and are not ours.
 * No other key is ever deleted. A KeyOwner never changes, so threads may share it. */
#pragma once

#include "cachetail/mapping/shape.h"

typedef struct {
    Pb__Sweep *sweep; /* the mapping's name, and the shapes as they are stored */
    Shape *key;
    Shape *field;      /* or NULL */
    GPtrArray *spares; /* globs that lie in the mappings */
} KeyOwner;

/* Copies the sweep. `mappings` are all that are configured, and must outlive it. Fails if the sweep
 * is malformed, or would match every key. */
KeyOwner *key_owner_new(const Pb__Sweep *sweep, const GPtrArray *mappings, GError **error);
void key_owner_free(KeyOwner *owner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KeyOwner, key_owner_free)

bool key_owner_owns(const KeyOwner *owner, Bytes key);

/* True only if `broad` is of the same mapping, and owns all that `narrow` does. */
bool key_owner_covers(const KeyOwner *broad, const KeyOwner *narrow);
