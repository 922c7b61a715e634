/* MySQL replicas that were left out: settles each record again once such a replica shows it. */
#pragma once

#include "partition.h"

#include "progress.pb-c.h"

/* Gives the partition its settle gate, with what replicas had yet to catch up on. */
void replicas_take_up(Target *target, Partition *partition, const Pb__Progress *stored);
void replicas_drop(Partition *partition);

void replicas_tend(Target *target);

/* The first offset that is pending for a replica, or NEVER. Those that have made no progress for
 * longer than `patience` do not count. */
int64_t replicas_lowest(const Target *target, const Partition *partition, int64_t patience);

/* How many have records pending, in any partition. */
int64_t replicas_count_behind(const Target *target);

/* Adds `owed` to a packed pb.Progress. */
void replicas_save(const Target *target, const Partition *partition, GString *progress);
