/* A key's guard is its sibling in the same hash slot, kept on the same node, which holds a lease:
 * cachetail:{KEY}, or cachetail:KEY if the key has a hash tag. */
#pragma once

#include "cachetail/mapping/template.h"

#define GUARD_PREFIX OWN_KEY_PREFIX ":"

/* A key can have none if it is empty, or has a `}` but no hash tag. */
bool guard_exists(Bytes key);

/* Replaces the contents of `guard`. False if the key can have none. */
bool guard_name(Bytes key, GString *guard);

/* The keys whose guard this is, and how many: "a" and "{a}" share one. They lie inside `guard`. */
size_t guard_keys(Bytes guard, Bytes keys[2]);

/* Whether a guard's value is the mark "no such row" for this key, as fill.lua writes it. */
bool guard_says_absent(Bytes key, Bytes value);
