/* Runs `keys_from` lookups on a thread of its own, so that they hold up no other key. Each runs
 * twice: at once, and again when the source shows its transaction. Only the keys that they find
 * enter the journal, and the checkpoint waits for them. */
#pragma once

#include "sink.h"

typedef struct Resolver Resolver;

/* `progress` is woken when resolver_finished() has grown. */
Resolver *resolver_start(const Config *config, const Sink *sink, Waker *progress);

/* Ends its thread. The counts below can still be read until it is freed. */
void resolver_stop(Resolver *resolver);
void resolver_free(Resolver *resolver);

/* Takes the set of jobs. If too many are waiting it adds their sweeps to `overflow` instead. */
void resolver_add(Resolver *resolver, GHashTable *jobs, const Cover *cover, Batch *overflow);

/* For when history is lost: what waits now may never become visible, and is swept anyway. */
void resolver_release(Resolver *resolver);

/* How many sets have been added, and how many of the first of them are in the journal. */
uint64_t resolver_added(Resolver *resolver);
uint64_t resolver_finished(Resolver *resolver);
