/* The apply processes: each runs the real target core, by the loop that target/core.h describes. */
#pragma once

#include "cachetail/journal/batch.h"

/* Starts them all, and shares out the partitions. */
void appliers_begin(void);

/* Frees every core. */
void appliers_end(void);

/* The journal has news for the cursors of every target. */
void appliers_wake(void);

/* The tail, in the process of the only one, has something for an early pass. */
void applier_pass_early(const Batch *batch);

/* The process ends, by a crash or in order, and is started again after `downtime`. */
void applier_restart(unsigned number, bool is_orderly, int64_t downtime);

/* They all end, and none starts until this is called with false. */
void appliers_keep_down(bool keeps);

/* A partition goes to the other process. Its last owner may learn of that late. */
void appliers_rebalance(void);

/* For this long, they hear of no change to Redis's topology. */
void appliers_blind(int64_t duration);

/* They take their time over each record, as in a large backlog. */
void appliers_slow_down(int64_t duration);
