/* Sweeps that the apply role calls for, where it cannot tell which deletes are lost. Such a sweep
 * is appended to partition 0 like any other, which makes it durable, paced and visible whichever
 * process calls for it. */
#pragma once

#include "nodes.h"
#include "partition.h"

void recoveries_start(Target *target);
void recoveries_free(Target *target);

/* Sweeps every mapping. Until that is in the journal the partition writes neither watermarks nor
 * progress, so that a crash cannot make it forget the damage. */
void recoveries_add(Target *target, Partition *partition, NodeScope scope, const char *reason);

/* `former` is the ring that the partition's keys have gone to so far, as in pb.Progress. If they go
 * elsewhere now, each node is swept of those that were not its own: no delete has reached them. */
void recoveries_follow_ring(Target *target, Partition *partition, const char *former);

void recoveries_tend(Target *target);
