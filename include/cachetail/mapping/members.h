/* Which keys the members of a mapping's set stand for. A MemberOwner never changes, so threads may
 * share it. */
#pragma once

#include "cachetail/mapping/mapping.h"
#include "cachetail/mapping/shape.h"

/* Makes the mapping's keys sets. Call it once `spare` is there. `prefix` may be NULL. */
bool mapping_set_members(Mapping *mapping, const char *template, const char *prefix,
                         GError **error);

/* All three accept NULL. The caller frees the copy. */
Pb__Members *members_copy(const Pb__Members *members);
void members_free(Pb__Members *members);
bool members_equal(const Pb__Members *a, const Pb__Members *b);

typedef struct {
    Shape *keys; /* of the prefix and a member together */
    GBytes *prefix;
    GPtrArray *spares; /* globs that lie in the mappings */
} MemberOwner;

/* Copies `members`, which may come from anywhere. `mappings` are all that are configured, and must
 * outlive it. `mapping` is the name of the one that the set belongs to. */
MemberOwner *member_owner_new(const Pb__Members *members, const char *mapping,
                              const GPtrArray *mappings, GError **error);
void member_owner_free(MemberOwner *owner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MemberOwner, member_owner_free)

/* Whether the key goes if a set names it. */
bool member_owner_owns(const MemberOwner *owner, Bytes key);

/* Replaces the contents of `key` with what a member of `set` stands for. False if that must stay.
 */
bool member_owner_spell(const MemberOwner *owner, Bytes set, Bytes member, GString *key);
