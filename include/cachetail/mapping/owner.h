/* Which keys a mapping owns: those that fit one of its shapes, are not spared, and are not ours.
 * No other key is ever deleted. A KeyOwner never changes, so threads may share it. */
#pragma once

#include "cachetail/mapping/members.h"

typedef struct {
    Pb__Sweep *sweep; /* the mapping's name, and the shapes as they are stored */
    Shape *key;
    Shape *field;           /* or NULL */
    MemberOwner *members;   /* or NULL. With it, the keys are sets, and stay. */
    const Mapping *mapping; /* NULL if it is no longer configured */
    GPtrArray *spares;      /* globs that lie in the mappings */
    bool is_borrowed;
} KeyOwner;

/* Copies the sweep. `mappings` are all that are configured, and must outlive it. Fails if the sweep
 * is malformed, or would match every key. */
KeyOwner *key_owner_new(const Pb__Sweep *sweep, const GPtrArray *mappings, GError **error);

/* The same, with shapes from shape_borrow(). The sweep must outlive it, and may gain `members`. */
KeyOwner *key_owner_borrow(Pb__Sweep *sweep, const GPtrArray *mappings, GError **error);

/* As key_owner_new(), for all keys of template number `key`. `table` and `columns` are as for
 * mapping_sweep(). NULL if, with no more known than that, it would match every key. */
KeyOwner *key_owner_of_template(const Mapping *mapping, size_t key, const TableMatch *table,
                                const Column *const *columns, const GPtrArray *mappings);

void key_owner_free(KeyOwner *owner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KeyOwner, key_owner_free)

/* Whether a sweep takes the key. */
bool key_owner_owns(const KeyOwner *owner, Bytes key);

/* Whether one of the mapping's rows could have the key. That is so too of a key that only another
 * mapping spares: it goes when its row changes, though no sweep takes it. */
bool key_owner_could_have(const KeyOwner *owner, Bytes key);

/* True only if `broad` is of the same mapping, and owns all that `narrow` does. */
bool key_owner_covers(const KeyOwner *broad, const KeyOwner *narrow);
