/* Takes partitions up, saves their progress, and drops them. */
#pragma once

#include "partition.h"

/* Does nothing if that is how it stands already. */
void ownership_claim(Target *target, unsigned number, bool is_held);

/* For one whose records are lost, and whose offsets will be used again. */
void ownership_start_over(Target *target, unsigned number);

void ownership_tend(Target *target);

/* Saves and drops them all. */
void ownership_stop(Target *target);
