/* The hash for tables in memory. Keys come from rows and from clients, who could choose ones that
 * collide, so it depends on a secret that each process draws as it starts. Never store it. */
#pragma once

#include "cachetail/base/bytes.h"

/* Spreads keys evenly in all 64 bits. */
uint64_t bytes_hash(Bytes bytes);

/* Replaces the secret, so that a simulation can be repeated exactly. No table that uses the hash
 * may exist at the time, and no other thread. */
void bytes_hash_seed(uint64_t seed);

/* A table whose keys point to a Bytes, or to a struct that starts with one. Either function may be
 * NULL. The order in which it iterates depends on the secret. */
GHashTable *bytes_table_new(GDestroyNotify free_key, GDestroyNotify free_value);
