/* Renews the proof of freshness on a thread of its own, and passes it on: to the journal's state,
 * to each Redis node, and to METRIC_STALENESS. */
#pragma once

#include "cachetail/journal/journal.h"

typedef struct Prover Prover;

/* All three must outlive it. */
Prover *prover_start(const Config *config, Journal *journal, Waker *supervisor);

/* Only the process that holds partition 0 proves. None begins until it is told that it does. */
void prover_allow(Prover *prover, bool allowed);

/* Once the tail is ready: has Redis told which mappings are followed, so that `serve` caches them.
 * It wakes the supervisor, and is true once that has been tried, or has taken a second. */
bool prover_announce(Prover *prover);

/* It interrupts the journal and MySQL, so call it once all else is done with those. */
void prover_stop(Prover *prover);
