/* MySQL replicas that were left out: settles each record again once such a replica shows it. */
#pragma once

#include "partition.h"

#include "progress.pb-c.h"

void replicas_start(Target *target);
void replicas_free(Target *target);

/* Gives the partition its settle gate, with what replicas had yet to catch up on. */
void replicas_take_up(Target *target, Partition *partition, const Pb__Progress *stored);
void replicas_drop(Partition *partition);

void replicas_tend(Target *target);

/* The first offset that is pending for a replica, or NEVER. */
int64_t replicas_lowest(const Target *target, const Partition *partition);

/* The same, without replicas that have been stuck for so long that the journal need not wait. */
int64_t replicas_lowest_kept(const Target *target, const Partition *partition);

/* How many ranges have been settled again, in the watermark's sense. */
int64_t replicas_repayments_begun(const Partition *partition);
int64_t replicas_repayments_ended(const Partition *partition);

/* How many have records pending, in any partition. */
int64_t replicas_count_behind(const Target *target);

/* Adds `owed` and `repayments` to a packed pb.Progress. */
void replicas_save(const Target *target, const Partition *partition, GString *progress);
