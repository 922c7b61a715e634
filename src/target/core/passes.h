/* Reads records. The first pass reads as far ahead as it can, and leaves only their positions
 * behind, at the settle gate. The settle pass reads the same records again as the gate opens. */
#pragma once

#include "partition.h"

bool passes_want_record(const Target *target, Pass cursor);

/* Both are given a partition that is running. */
void passes_take_record(Target *target, Pass cursor, Partition *partition, int64_t offset,
                        Bytes record);

/* One more first pass, for a record that has no offset yet. Partition 0 is running. */
void passes_take_early(Target *target, Bytes bytes);

/* False if the journal has fewer records than it had, so that offsets will be used again. */
bool passes_take_gap(Target *target, Pass cursor, Partition *partition, int64_t offset);

/* Moves the gates, and the settle pass if it waits for one. */
void passes_tend(Target *target);

/* Moves the cursor for rereads. */
void passes_choose_reread(Target *target);

/* For a partition that has been dropped. */
void passes_abandon(Target *target, const Partition *partition);

/* The time of the oldest commit that waits for the pass, or 0. */
int64_t passes_oldest_commit(const Target *target, Pass pass);
