/* The passes after the settle pass: one for each further delay of `settle`. They remove what a slow
 * reader has written back. Each is a reread of a stretch of records that became visible at much the
 * same time. A pass that starts after a later one is due counts as both. */
#pragma once

#include "partition.h"

#include "cachetail/target/stored.h"

void late_passes_take_up(Target *target, Partition *partition, const Pb__Progress *stored);
void late_passes_drop(Partition *partition);

/* The gate has been moved, and what it has let through was visible by `visible_at`. It must be told
 * before any of those records is settled. */
void late_passes_follow_gate(Target *target, Partition *partition, int64_t visible_at);

/* The settle pass of a record that deletes something has begun. */
void late_passes_add_record(Target *target, Partition *partition, int64_t offset, int64_t began_at);

/* These records have just been settled again, for a replica that has now shown them. */
void late_passes_add_range(Target *target, Partition *partition, int64_t from, int64_t to);

void late_passes_tend(Target *target, Partition *partition);

/* The first offset that has not had all its passes. */
int64_t late_passes_done(const Partition *partition);
