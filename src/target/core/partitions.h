/* Takes partitions up, saves their progress, and drops them. */
#pragma once

#include "partition.h"

/* Does nothing if that is how it stands already. */
void partitions_claim(Target *target, unsigned number, bool is_held);

/* For one whose records are lost, and whose offsets will be used again. */
void partitions_start_over(Target *target, unsigned number);

void partitions_tend(Target *target);

/* Saves and drops them all. */
void partitions_stop(Target *target);
