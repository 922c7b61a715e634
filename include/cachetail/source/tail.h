/* The tail role: from the binlog, through the mappings, into the journal. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/source/tally.h"
#include "cachetail/target/early_deletes.h"

typedef struct Tail Tail;

/* Starts its threads. With a journal it publishes there; a dry run has a tally instead, and begins
 * at the present. With `early`, which must outlive it, it makes the first pass itself where it
 * can. `waker` is woken when tail_is_ready() may have changed. */
Tail *tail_start(const Config *config, Journal *journal, EarlyDeletes *early, Tally *tally,
                 Waker *waker);

/* Publishes what it has read and stores its checkpoint, if the journal is quick to take them. */
void tail_stop(Tail *tail);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tail, tail_stop)

/* True once a start position is durable. False with an error if the tail has given up, which it
 * only does before that, and only for an ERROR_CONFIG. */
bool tail_is_ready(Tail *tail, GError **error);

/* Waits until the journal holds the keys of all that was committed before the call. It does
 * not while a mapping (with `mapping`, that one) has missed changes of a table it cannot read. */
bool tail_wait(const Config *config, Journal *journal, const char *mapping, int64_t deadline,
               GError **error);
