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

void recoveries_tend(Target *target);
